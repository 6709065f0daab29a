"""A simulated year of a synthetic ward on one worker, with everything on: does anything keep growing?

python -m benchmarks.service.year [--admissions-per-hour 3] [--days 365]

The worker's clock is the ward's, so stays, receipts and lessons expire as they would.
"""

from functools import partial
from multiprocessing import get_context

import click

from benchmarks.service.rig import Sender, broker, deployed
from coverwatch.model.folder import Model
from coverwatch.schema.events import to_payload
from coverwatch.schema.times import DAY
from coverwatch.simulation.schedule import START, Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.simulation.ward import SITE, synthetic_ward
from tests.consumers.forking import follow

MONTH = 30


@click.command(help=__doc__)
@click.option("--admissions-per-hour", "rate", default=3.0, show_default=True)
@click.option("--days", default=365, show_default=True)
def main(rate: float, days: int) -> None:
    variables, clock = Model.load().variables, get_context("forkserver").RawValue("d", START)
    timeline = Timeline(synthetic_ward(round(rate * 24 * (days + 5))), variables, Schedule(rate))
    with broker() as kafka, deployed(kafka) as deployment:
        worker, sender, waiting, count = deployment.start(partial(follow, clock)), Sender(deployment), [], 0
        deployment.wait_for_owners(1)
        cpu = worker.loop_cpu_seconds
        print("day   labelled  Redis MB     keys  worker MB  us a message")
        for now, events in timeline:
            waiting += [to_payload(event, variables) for event in events]
            day, rest = divmod(now - START, DAY)
            if rest:
                continue
            clock.value = now
            sender.send_all(waiting)
            deployment.drain()
            count, waiting = count + len(waiting), []
            if day % MONTH == 0 or day == days:
                used, spent = deployment.redis.info("memory")["used_memory"], worker.loop_cpu_seconds - cpu
                labelled, keys = deployment.status(SITE).labelled_stays, deployment.redis.dbsize()
                row = f"{day:3}{labelled:11,}{used / 1e6:10.0f}{keys:9,}{worker.resident_bytes / 1e6:11.0f}"
                print(f"{row}{spent / count * 1e6:14.0f}", flush=True)
                cpu, count = cpu + spent, 0
            if day >= days:
                break
        print(*(line for line in worker.log.read_text().splitlines() if "refresh" in line), sep="\n")


if __name__ == "__main__":
    main()
