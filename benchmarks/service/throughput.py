"""Predictions a second from a backlog of PhysioNet 2019 hospital B, beside Quix Streams on the same broker.

python -m benchmarks.service.throughput [--stays N] [RUN]...

Workers have Redis on appendfsync always, and also count labels, recalibrate, consolidate and watch for
alerts. Encoder refresh is off. Start-up is left out on both sides.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import click

from benchmarks.model_speed import compare
from benchmarks.service.rig import Sender, broker, data_option, deployed, hospital_b, payloads
from coverwatch.model.folder import Model
from tests.consumers.deployment import Deployment
from tests.servers.kafka import CACHE
from tests.servers.process import wait_for

QUIX = "quixstreams==3.28.1"
RUNS = ("one-worker", "two-workers", "quix", "quix-no-model")


def quix_folder() -> Path:
    """It needs older versions of some of our dependencies, so it is installed apart."""
    folder = CACHE / QUIX.replace("==", "-")
    if not folder.exists():
        uv = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--python", sys.executable]
        subprocess.run([*uv, "--target", folder, QUIX], check=True)
    return folder


def run_quix(deployment: Deployment, messages: list, readings: int, work: str) -> float:
    Sender(deployment).send_all(messages)
    settings = deployment.settings
    arguments = settings.kafka, settings.namespace, deployment.folder / "quix", str(readings), work
    path = os.pathsep.join([str(quix_folder()), *sys.path])
    command = [sys.executable, "-m", "benchmarks.service.quix_app", *arguments]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}) as app:

        def published() -> int:
            time.sleep(0.1)
            return sum(deployment.ends("predictions").values())

        wait_for(lambda: published() or app.poll(), "the first prediction")
        before, started = published(), time.monotonic()
        wait_for(lambda: published() >= readings or app.poll(), "the last prediction", 3600)
        return (readings - before) / (time.monotonic() - started)


def run_workers(deployment: Deployment, messages: list, readings: int, count: int) -> float:
    workers = [deployment.start() for _ in range(count)]
    deployment.wait_for_owners(count)
    with deployment.paused():
        Sender(deployment).send_all(messages)
        cpu = -sum(worker.cpu_seconds for worker in workers)
    started = time.monotonic()
    deployment.drain(seconds=3600)
    took, cpu = time.monotonic() - started, cpu + sum(worker.cpu_seconds for worker in workers)
    redis = deployment.redis.info("cpu")
    print(
        f"  {len(messages) / cpu:,.0f} messages for each second of the workers' CPU; "
        f"Redis used {(redis['used_cpu_sys'] + redis['used_cpu_user']) / cpu:.0%} as much"
    )
    return readings / took


@click.command(help=__doc__)
@click.argument("runs", nargs=-1, type=click.Choice(RUNS), metavar="[RUN]...")
@data_option
@click.option("--stays", default=2_000, show_default=True, type=click.IntRange(100))
def main(runs: tuple[str, ...], data: Path, stays: int) -> None:
    messages, model, rates = payloads(hospital_b(data, stays)), Model.load(), {}
    readings = sum(b'"values"' in value for _, _, value in messages)
    products, per_message = 400 / compare(model, 400)[1], 1 / compare(model, 1)[0]
    print(f"Model {model.version}: {len(messages):,} messages, of which {readings:,} are readings")
    print(f"Hours a second: the matrix products {products:,.0f}; one call for each {per_message:,.0f}")
    with broker() as kafka:
        for run in runs or RUNS:
            with deployed(kafka, refresh="off", session_seconds=60) as deployment:
                if run.startswith("quix"):
                    rate = run_quix(deployment, messages, readings, "model" if run == "quix" else "none")
                else:
                    rate = run_workers(deployment, messages, readings, RUNS.index(run) + 1)
                issued = {json.loads(record.value)["id"] for record in deployment.records("predictions")}
                assert len(issued) == readings
            rates[run] = rate
            print(f"{run}: {rate:,.0f} a second, {rate / products:.1%} of the products", flush=True)
    for run, reference in (
        ("one-worker", "quix"),
        ("one-worker", "quix-no-model"),
        ("two-workers", "one-worker"),
    ):
        if run in rates and reference in rates:
            print(f"{run} is {rates[run] / rates[reference]:.2f} times {reference}")


if __name__ == "__main__":
    main()
