"""From the call that produces a reading to its prediction being read back, on PhysioNet 2019 hospital B.

python -m benchmarks.service.latency [--rate 1000] [--seconds 30] [--refresh]

One worker, with Redis on appendfsync always. Labels, recalibration, consolidation and alerts all run.
With --refresh, an encoder is trained meanwhile. Time is counted from when each reading was due to be
sent, so a sender that falls behind hides nothing.
"""

import gc
import json
import time
from pathlib import Path

import click
import msgspec
import numpy as np
from confluent_kafka import Consumer, TopicPartition

from benchmarks.service.rig import Sender, broker, data_option, deployed, hospital_b, payloads
from coverwatch.streaming.learning import FIRST_REFRESH
from tests.consumers.deployment import Deployment

WARM_SECONDS = 10
"""Sent at the same rate and not counted, while the broker's code is compiled."""


class Issued(msgspec.Struct):
    id: str


def measure(deployment: Deployment, messages: list, rate: int, seconds: int) -> tuple[np.ndarray, int]:
    """Each reading's seconds, and how many labels went with them."""
    schedule, due, count = [], {}, (WARM_SECONDS + seconds) * rate
    for message in messages:
        schedule.append((len(due) / rate, message))
        if "values" in (body := json.loads(message[2])):
            due[f"{body['stay_id']}/{body['hour']}/0"] = len(due) / rate
        if len(due) == count:
            break
    else:
        raise click.ClickException("the data set is too short for that")
    sender, decode = Sender(deployment), msgspec.json.Decoder(Issued).decode
    reader = Consumer({"bootstrap.servers": deployment.settings.kafka, "group.id": "latency"})
    reader.assign([TopicPartition(*each, end) for each, end in deployment.ends("predictions").items()])
    gc.freeze()
    position, delays, started = 0, [], time.monotonic() + 1
    while due:
        while position < len(schedule) and schedule[position][0] <= time.monotonic() - started:
            sender.send(*schedule[position][1])
            position += 1
        for record in reader.consume(1_000, timeout=0.001):
            if (sent := due.pop(decode(record.value()).id)) >= WARM_SECONDS:
                delays.append(time.monotonic() - started - sent)
        if time.monotonic() - started > 3 * (WARM_SECONDS + seconds):
            raise click.ClickException(f"{len(due):,} predictions did not come")
    reader.close()
    sender.send_all([])
    return np.array(delays), sum(at >= WARM_SECONDS and each[0] == "labels" for at, each in schedule)


@click.command(help=__doc__)
@data_option
@click.option("--rate", default=1_000, show_default=True, type=click.IntRange(1))
@click.option("--seconds", default=30, show_default=True, type=click.IntRange(1))
@click.option("--refresh", is_flag=True)
def main(data: Path, rate: int, seconds: int, refresh: bool) -> None:
    messages = payloads(hospital_b(data, None))
    labels = [position for position, (topic, _, _) in enumerate(messages) if topic == "labels"]
    history = labels[FIRST_REFRESH - 350 if refresh else 100]  # At the default rate, 350 outlast the warm-up.
    with broker() as kafka, deployed(kafka, refresh="auto" if refresh else "off") as deployment:
        worker = deployment.start()
        Sender(deployment).send_all(messages[:history])
        deployment.drain()
        cpu = worker.cpu_seconds
        delays, labelled = measure(deployment, messages[history:], rate, seconds)
        busy = (worker.cpu_seconds - cpu) / (WARM_SECONDS + seconds)
        if refresh:
            print(*(line for line in worker.log.read_text().splitlines() if "refresh" in line), sep="\n")
    shares = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "longest": 100}
    print(f"{len(delays):,} readings and {labelled:,} labels in {seconds} s; worker's CPU {busy:.0%}")
    print(", ".join(f"{name} {np.percentile(delays, share) * 1e3:.0f} ms" for name, share in shares.items()))


if __name__ == "__main__":
    main()
