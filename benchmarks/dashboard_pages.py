"""How long the dashboard's pages take with 5,000 open stays and a year of history, on a real Redis.

    python benchmarks/dashboard_pages.py [SITESxCLASSES ...]

All data is synthetic. The open stays, of 24 hours each, go through the engine. The year's daily figures
(1,000 labelled stays a day over all sites) and incidents are written as the engine stores them. A page is
fetched over HTTP from a dashboard that has nothing cached but the model, and then three times more.
"""

import gc
import resource
import sys
import tempfile
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path

import httpx2
import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parent.parent))

from coverwatch.model.folder import Model
from coverwatch.schema.events import Reading, pack_rows
from coverwatch.schema.times import HOUR
from coverwatch.web.dashboard.app import Dashboard
from coverwatch.web.security import Guard, WebServer
from coverwatch.web.settings import WebSettings
from tests.operating.hospital import Hospital, outputs_model
from tests.servers.redis import Redis

OPEN_STAYS, HOURS, LABELLED_A_DAY, INCIDENTS, BATCH = 5_000, 24, 1_000, 400, 250
VITALS = {
    "heart_rate": 85,
    "temperature": 37,
    "respiratory_rate": 18,
    "mean_bp": 80,
    "spo2": 96,
    "lactate": 2,
}


def readings(model, rng, count):
    if not isinstance(model, Model):
        return rng.dirichlet(np.full(len(model.variables), 0.02), count).astype(np.float32) + np.float32(1e-9)
    usual = np.array([VITALS.get(name, np.nan) for name in model.variables])
    return (usual * rng.uniform(0.96, 1.04, (count, len(usual)))).astype(np.float32)


def fill(hospital, sites):
    rng, classes, began = np.random.default_rng(0), hospital.model.task.classes, hospital.now - HOURS * HOUR
    for first in range(0, OPEN_STAYS, BATCH):
        rows = iter(pack_rows(readings(hospital.model, rng, BATCH * HOURS)))
        events = [
            Reading(f"stay-{n}", sites[n * len(sites) // OPEN_STAYS], began + hour * HOUR, hour, next(rows))
            for n in range(first, first + BATCH)
            for hour in range(HOURS)
        ]
        hospital.store.edit(partial(hospital.step, events))
    for site in sites:
        days = rng.integers(len(classes), size=(365, max(LABELLED_A_DAY // len(sites), 1))).tolist()
        counts = [{k: (n, int(rng.binomial(n, 0.1))) for k, n in Counter(day).items()} for day in days]
        hospital.write_days(site, dict(enumerate(counts)))
    for n in range(INCIDENTS):
        for firing in (True, False):
            hospital.find(sites[n % len(sites)], firing=firing, class_name=classes[1])
    still_open = [hospital.find(site, class_name=classes[1]) for site in sites[::10]]
    return still_open[0].incident


def timed(hospital, path):
    """Milliseconds on the clock for the first load and the best later one, and of CPU for the first."""
    source = hospital.attach()
    server = WebServer(Guard(Dashboard(source), WebSettings()))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        with httpx2.Client(base_url=server.url, timeout=120) as client:
            client.get("/readyz").raise_for_status()
            gc.freeze()  # as `coverwatch dashboard` does once it has started
            loads = []
            for _ in range(4):
                wall, cpu = time.perf_counter(), cpu_seconds(hospital)
                client.get(path).raise_for_status()
                loads.append((time.perf_counter() - wall, cpu_seconds(hospital) - cpu))
    finally:
        server.should_exit = True
        thread.join()
    return [round(1000 * each) for each in (*loads[0], min(loads[1:])[0])]


def cpu_seconds(hospital):
    """Of this process and Redis together."""
    redis = hospital.client.info("cpu")
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2]) + redis["used_cpu_user"] + redis["used_cpu_sys"]


def main(shapes):
    torch.set_num_threads(1)
    for shape in shapes or ["1x2", "200x2", "1x236", "200x236"]:
        count, classes = map(int, shape.split("x"))
        model = Model.load() if classes == 2 else outputs_model([f"class-{k}" for k in range(classes)], None)
        with tempfile.TemporaryDirectory() as folder, Redis(Path(folder), durable=False) as redis:
            hospital = Hospital(redis, "benchmark", model)
            incident = fill(hospital, [f"site-{n}" for n in range(count)])
            print(f"\n{count} sites, {classes} classes (ms)   first  its CPU    again")
            paths = ["/", "/site?site=site-0", "/ward?site=site-0", "/stay?id=stay-0", "/incidents"]
            for path in [*paths, f"/incident?id={incident}", "/report?site=site-0", "/metrics"]:
                figures = "".join(f"{each:9,}" for each in timed(hospital, path))
                print(f"{path.partition('?')[0]:24}{figures}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
