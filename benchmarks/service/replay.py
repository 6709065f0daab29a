"""All of PhysioNet 2019 hospital B over a real Kafka and Redis with two workers, against the embedded run.

python -m benchmarks.service.replay [--only frozen|learning] [--speed HOURS_A_SECOND] [--stays N]

It fails unless the frozen sets are the embedded run's, and each class's coverage with learning is within
1 point of the embedded run's. Encoder refresh is off, since a worker does not wait for it and a replay does.
"""

import time
from collections import Counter
from pathlib import Path

import click
import polars as pl

from benchmarks.service.rig import broker, data_option, deployed, hospital_b
from coverwatch.evaluation.replay import replay
from coverwatch.model.folder import Model
from coverwatch.producers.feed import feed
from coverwatch.simulation.timeline import Timeline
from tests.consumers.deployment import Deployment

ROUNDING = 1e-4
"""Of a probability. Batches of other sizes add up in another order."""


def issued(deployment: Deployment) -> pl.DataFrame:
    lines = b"\n".join(record.value for record in deployment.records("predictions"))
    schema = {
        "stay_id": pl.String,
        "hour": pl.Int64,
        "prediction_set": pl.List(pl.String),
        "probabilities": pl.Struct({"sepsis": pl.Float64}),
    }
    return pl.read_ndjson(lines, schema=schema).select(
        "stay_id", "hour", served="prediction_set", served_p=pl.col("probabilities").struct["sepsis"]
    )


def serve(deployment: Deployment, timeline: Timeline, speed: float | None) -> None:
    for _ in range(2):
        deployment.start()
    deployment.wait_for_owners(2)
    started = time.monotonic()
    sent = feed(timeline, deployment.settings, speed)
    deployment.drain(seconds=3600)
    print(f"  {sent:,} messages in {time.monotonic() - started:.0f} s")


def compare(deployment: Deployment, timeline: Timeline) -> bool:
    run = replay(timeline, Model.load(), deployment.settings.policy)
    served = issued(deployment)
    both = run.predictions.cast({"hour": pl.Int64}).join(served, on=["stay_id", "hour"])
    differing = both.filter(pl.col("prediction_set").cast(pl.List(pl.String)) != pl.col("served"))
    gap = (both["p_sepsis"] - both["served_p"]).abs().max()
    print(f"  predictions: {len(served):,} served, {len(run.predictions):,} embedded")
    print(f"  sets that differ: {len(differing):,}; largest gap in a probability: {gap:.1e}")
    passed = len(both) == len(served) == len(run.predictions) and not deployment.messages("dead-letters")
    if run.policy.frozen:
        # The probabilities are equal up to rounding, so a set may differ only right at a threshold.
        passed &= gap < ROUNDING and len(differing) <= ROUNDING * len(both)
    for site, embedded in run.sites.items():
        for name, got in deployment.status(site).classes.items():
            want = embedded.classes[name]
            print(
                f"  {name}: coverage {got.coverage:.2%} served, {want.coverage:.2%} embedded; set size "
                f"{got.mean_set_size:.3f}, {want.mean_set_size:.3f}; hours {got.hours:,}, {want.hours:,}"
            )
            passed &= got.hours == want.hours and abs(got.coverage - want.coverage) <= 0.01
    embedded_alerts = [alert.model_dump() for alert in run.alerts]
    for name, alerts in ("served", deployment.messages("alerts").values()), ("embedded", embedded_alerts):
        fired = Counter(
            f"{each['kind']} {each['class_name']}" for each in alerts if each["status"] == "firing"
        )
        print(f"  incidents {name}: {dict(fired)}")
    print(f"  {'passed' if passed else 'FAILED'}", flush=True)
    return passed


@click.command(help=__doc__)
@data_option
@click.option("--only", type=click.Choice(["frozen", "learning"]))
@click.option("--speed", type=float)
@click.option("--stays", type=click.IntRange(1))
def main(data: Path, only: str | None, speed: float | None, stays: int | None) -> None:
    timeline, passed = hospital_b(data, stays), True
    with broker() as kafka:
        for mode in [only] if only else ["frozen", "learning"]:
            print(f"Model {Model.load().version}, {len(timeline.cohort):,} stays, {mode}", flush=True)
            with deployed(kafka, frozen=mode == "frozen", refresh="off") as deployment:
                serve(deployment, timeline, speed)
                passed &= compare(deployment, timeline)
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
