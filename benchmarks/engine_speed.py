"""The embedded engine beside its two references, and the cost of each way to call it. CPU time, one core.

COVERWATCH_DATA=... OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1 python -m benchmarks.engine_speed
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import river.drift  # noqa: F401 - its import is no part of any figure
import torch

from coverwatch import Discharge, Label, Monitor, Observation
from coverwatch.datasets.read import read_cohort
from coverwatch.evaluation.replay import replay
from coverwatch.evaluation.summary import summarise
from coverwatch.model.folder import Model
from coverwatch.schema.events import named
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.streaming.policy import Policy

BATCH = 400
"""About as many stays as are open in a replay."""


def timed(work):
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def products(model):
    """Hours a second for the encoder's matrix products alone."""
    weights = [weight for weight in model.encoder.state_dict().values() if weight.ndim == 2]
    pairs = [(torch.rand(BATCH, len(weight)), weight) for weight in weights]
    return BATCH / np.median(
        [timed(lambda: [rows @ weight for rows, weight in pairs])[0] for _ in range(300)]
    )


def per_message(model, cohort):
    """Hours a second when the model is called once for each, with nothing else done."""
    stream, values, one = model.stream(), cohort.columns(model.variables)[:3_000], np.ones(1, int)
    carry = stream.open()

    def work():
        for step, row in enumerate(values):
            model.memory.read(stream.encode(one * carry.slot, one * step, one, row[None], one * step))

    return len(values) / timed(work)[0]


def messages(cohort, stays):
    for stay, (id_, label, onset) in enumerate(cohort.stays["stay_id", "label", "onset_hour"][:stays].rows()):
        for row in range(*cohort.offsets[stay : stay + 2]):
            values = dict(named(cohort.values[row].tobytes(), cohort.variables))
            yield Observation(stay_id=id_, hour=int(cohort.hours[row]), values=values)
        yield Discharge(stay_id=id_)
        yield Label(stay_id=id_, label=label, onset_hour=onset)


def main():
    model = Model.load()
    cohort = read_cohort(
        Path(os.environ["COVERWATCH_DATA"], "physionet2019/training_setB.tar.xz"), model.task
    )
    limit, single = products(model), per_message(model, cohort)
    print(f"Matrix products alone: {limit:,.0f} hours/s. The model once per message: {single:,.0f} hours/s.")

    def report(name, hours, seconds):
        rate = hours / seconds
        print(f"| {name} | {rate:,.0f} | {rate / limit:.1%} | {rate / single:.1f} |", flush=True)

    print("| Interface | Hours a second | Of the products' rate | Times once per message |")
    for stays in (1_500, 15_000):
        timeline = Timeline(cohort.take(np.arange(stays)), model.variables, Schedule())
        seconds, run = timed(lambda timeline=timeline: replay(timeline, model, Policy(refresh="off")))
        report(f"Replay, {stays:,} stays", len(run.predictions), seconds)
    summary_seconds = timed(lambda: summarise(run))[0]

    batch, monitor = list(messages(cohort, 1_500)), Monitor(model, refresh="off")
    chunks = [batch[start : start + 2_000] for start in range(0, len(batch), 2_000)]
    seconds, results = timed(lambda: [monitor.process(chunk) for chunk in chunks])
    report("Monitor.process, 2,000 at a time", sum(len(each.predictions) for each in results), seconds)

    some, monitor = [each for each in batch[:3_000] if isinstance(each, Observation)], Monitor(model)
    seconds = timed(lambda: [monitor.observe(each.stay_id, each.values, hour=each.hour) for each in some])[0]
    report("Monitor.observe", len(some), seconds)

    def start():
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "coverwatch", "--help"], check=True, capture_output=True)
        return time.perf_counter() - began

    print(f"The summary of the whole run: {summary_seconds:.1f} s.")
    print(f"coverwatch --help: {np.median([start() for _ in range(9)]):.2f} s by the clock.")
    print(f"Matrix products again: {products(model):,.0f} hours/s.")


if __name__ == "__main__":
    main()
