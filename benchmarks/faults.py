"""The whole fault suite, on a real Kafka and Redis and a synthetic ward.

python -m benchmarks.faults [FAULT]... [--seed N] [--stays N] [--only frozen|learning]

Each fault gets a stream of its own, frozen and then with learning. Last, they all share one stream.
The seed fixes the records and every choice of a fault. What the workers are doing at that moment varies.
"""

import os
import shutil
import tempfile
import time
import traceback
from pathlib import Path

import click

from tests.faults import of_senders as senders
from tests.faults import of_servers as servers
from tests.faults import of_workers as workers
from tests.faults.stream import Stream
from tests.faults.trial import run
from tests.servers.kafka import Kafka

# Faults that break a stay's order come last, and those that need all of Kafka's records before their loss.
EACH = (
    workers.none,
    senders.correct_labels,
    workers.kill_at_each_step,
    workers.kill_at_random,
    workers.freeze,
    workers.scale_1_3_1,
    workers.another_model,
    senders.duplicate,
    senders.reorder,
    senders.malformed,
    senders.another_partitioner,
    senders.labels_first,
    servers.restart_kafka,
    servers.kill_redis,
    servers.kill_everything,
    servers.fill_redis,
    servers.cut_each_connection,
    servers.lose_replies,
    servers.stall_each_network,
    servers.restore_redis,
    servers.restore_redis_unseen,
    servers.empty_redis,
    servers.drop_unread_records,
    servers.add_partitions,
    servers.add_partitions_under_load,
    senders.no_partitioner,
)
TRIALS = {fault.__name__: [fault] for fault in (*EACH, workers.kill_at_each_step_of_an_alert)}
TRIALS["together"] = [fault for fault in EACH[:-2] if fault is not workers.kill_at_random]


@click.command(help=__doc__, epilog=f"The faults: {', '.join(TRIALS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(TRIALS)), metavar="[FAULT]...")
@click.option("--seed", default=0, show_default=True)
@click.option("--stays", default=600, show_default=True, type=click.IntRange(450))
@click.option("--only", type=click.Choice(["frozen", "learning"]))
def main(names: tuple[str, ...], seed: int, stays: int, only: str | None) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    scratch, failures = Path(tempfile.mkdtemp(prefix="coverwatch-faults-")), 0
    stream = Stream(scratch, stays, sites=3, seed=seed)
    print(f"Seed {seed}: {stays:,} synthetic stays, {len(stream.records):,} records", flush=True)
    with Kafka(scratch / "kafka", proxied=True) as kafka:
        for name in names or TRIALS:
            for mode in [only] if only else ["frozen", "learning"]:
                started, folder = time.monotonic(), scratch / f"{name}-{mode}"
                try:
                    facts = run(TRIALS[name], stream, kafka, folder, frozen=mode == "frozen")
                except Exception:
                    failures += 1
                    verdict = f"FAILED; the logs are in {folder}\n{traceback.format_exc()}"
                else:
                    verdict = "holds; " + ", ".join(f"{fact} {count:,}" for fact, count in facts.items())
                    shutil.rmtree(folder)
                print(f"{name:30}{mode:9}{time.monotonic() - started:4.0f} s  {verdict}", flush=True)
    shutil.rmtree(scratch / "kafka" if failures else scratch)
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
