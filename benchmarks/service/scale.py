"""Many stays open at once, on one worker: bytes of Redis, the worker's memory, and CPU time.

python -m benchmarks.service.scale [STAYS]... [--minutes] [--cached-stays N]

Every stay gets hour 0, then every stay hour 1, and so on to hour 47. The readings are synthetic. With
--minutes, the last 8 hours have a reading every minute, and only those are timed.
"""

from collections.abc import Iterator

import click
import msgspec
import numpy as np

from benchmarks.service.rig import Sender, broker, deployed
from coverwatch.schema.times import HOUR, MINUTE, to_datetime
from coverwatch.simulation.schedule import START
from coverwatch.state.redis_outbox import Message
from tests.consumers.deployment import Deployment

HOURS = 48
MINUTE_HOURS = 8
"""More than the 6 for which an hour's readings are kept apart."""
BEDS_PER_SITE = 500

VITALS = {
    "heart_rate": (82, 12),
    "respiratory_rate": (17, 2),
    "spo2": (95, 0.8),
    "systolic_bp": (120, 12),
    "diastolic_bp": (62, 7),
    "mean_bp": (80, 8),
    "temperature": (37, 0.4),
}


def readings(stays: int, second: int) -> Iterator[Message]:
    usual, spread = np.array(list(VITALS.values())).T
    rows = np.random.default_rng(second).normal(usual, spread, (stays, len(VITALS))).round(1).tolist()
    time = to_datetime(START + second)
    for number, row in enumerate(rows):
        stay_id, values = f"synthetic-{number:06}", dict(zip(VITALS, row, strict=True))
        body = {"stay_id": stay_id, "site": f"site-{number // BEDS_PER_SITE}", "time": time, "values": values}
        yield "observations", stay_id, msgspec.json.encode(body)


def measure(deployment: Deployment, stays: int, minutes: bool) -> None:
    worker, sender = deployment.start(), Sender(deployment)
    deployment.wait_for_owners(1)
    empty, largest, cpu, count = deployment.redis.info("memory")["used_memory"], 0, worker.cpu_seconds, 0
    for hour in range(HOURS):
        if minutes and hour == HOURS - MINUTE_HOURS:
            cpu, count = worker.cpu_seconds, 0
        seconds = range(0, HOUR, MINUTE if minutes and hour >= HOURS - MINUTE_HOURS else HOUR)
        for second in seconds:  # One round at a time, so that no batch has two readings of a stay.
            sender.send_all(readings(stays, hour * HOUR + second))
            deployment.drain(seconds=600)
        count, largest = count + stays * len(seconds), max(largest, worker.resident_bytes)
    cpu = worker.cpu_seconds - cpu
    used = deployment.redis.info("memory")["used_memory"] - empty
    views = deployment.views()
    assert sum(views.status(site).open_stays for site in views.sites()) == stays
    print(
        f"{stays:,} stays: Redis {used / stays / 1e3:.1f} KB each; worker at most {largest / 1e6:,.0f} MB; "
        f"{count:,} readings in {cpu:.0f} s of its CPU, {cpu / count * 1e6:.0f} us each",
        flush=True,
    )


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=click.IntRange(1), metavar="[STAYS]...")
@click.option("--minutes", is_flag=True)
@click.option("--cached-stays", type=click.IntRange(0))
def main(sizes: tuple[int, ...], minutes: bool, cached_stays: int | None) -> None:
    options = {} if cached_stays is None else {"cached_stays": cached_stays}
    with broker() as kafka:
        for stays in sizes or ((1_000,) if minutes else (10_000, 100_000)):
            with deployed(kafka, **options) as deployment:
                measure(deployment, stays, minutes)


if __name__ == "__main__":
    main()
