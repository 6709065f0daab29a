"""One worker: the loop that runs both consumers, and the order in which it commits.

Invariants:

- An input's effects and its offset reach Redis together, so it takes effect once.
- A message reaches Kafka only after it is in the outbox, so every copy of it is the same.
- It leaves the outbox only after Kafka has it, so it is never lost.

A worker holds nothing that matters. Whatever goes wrong, it is enough to drop it and start another.
"""

from __future__ import annotations

import logging
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kafka.errors import KafkaError
from redis import RedisError

from coverwatch.consumers.continuity import Continuity
from coverwatch.consumers.group import Group, Offsets
from coverwatch.consumers.stages import Record, Result, Stage, partition_name
from coverwatch.producers.publisher import Publisher
from coverwatch.producers.topics import fits
from coverwatch.state.redis_meta import Landmark
from coverwatch.state.redis_outbox import Entry, Outbox
from coverwatch.state.redis_store import ConflictError, FencedError

log = logging.getLogger(__name__)

TICK_SECONDS = 1
REPORT_SECONDS = 5
REMIND_SECONDS = 60


@dataclass(frozen=True)
class _Mark:
    """How far the partitions reached at one time. Only once that is read does silence until then count."""

    time: int
    ends: Offsets


class Worker:
    def __init__(
        self,
        stages: Mapping[str, Stage],
        group: Group,
        publisher: Publisher,
        outbox: Outbox,
        continuity: Continuity,
    ) -> None:
        """``stages`` gives the stage that reads each topic."""
        self._stage_of = stages
        self._stages = list(dict.fromkeys(stages.values()))
        self._group, self._publisher, self._outbox, self._continuity = group, publisher, outbox, continuity
        self._mark: _Mark | None = None
        self._next_tick = self._next_report = self._next_reminder = 0.0

    def run(self, stopping: Callable[[], bool]) -> None:
        group = self._group
        while not stopping():
            records = group.poll()
            if group.reassigned:
                if group.stable:
                    self._take_over()
                continue
            for stage in self._stages:
                self._consume(stage, [record for record in records if self._stage_of[record.topic] is stage])
            if time.monotonic() >= self._next_tick and group.partitions and group.stable:
                self._tick()
        if not group.reassigned:
            with suppress(KafkaError):
                group.mirror(self._offsets(), self._continuity.newest, wait=True)

    def _commit(
        self, stage: Stage, offsets: Offsets, work: Callable[[], Result], lasts: Sequence[Record] = ()
    ) -> None:
        landmarks = {
            partition_name(last.topic, last.partition): Landmark(last.offset, last.timestamp)
            for last in lasts
        }
        try:
            result = work()
            # Once in the outbox, a message that Kafka refuses would stop every worker.
            if not all(fits(topic, value) for topic, _, value in result.messages):
                raise _OutputTooLargeError
            entry = stage.store.commit(self._share(stage, offsets), result.messages, result.homes, landmarks)
        except (ConflictError, FencedError, RedisError, MemoryError):
            raise
        except Exception as error:
            stage.store.rollback()
            raise _BugError(error) from None
        self._continuity.witness(stage.store.stamp)
        if entry:
            self._deliver(entry)

    def _deliver(self, entry: Entry) -> None:
        self._publisher.publish(entry.messages, entry.stamp)
        self._outbox.remove(entry)

    def _take_over(self) -> None:
        """Fence the earlier owners, send what they left unsent, and read on from where they committed."""
        group = self._group
        self._continuity.check_servers()
        beginnings = group.beginnings()
        for stage in self._stages:
            stage.store.claim(self._share(stage, beginnings))
        for entry in self._outbox:
            self._deliver(entry)
        offsets = self._continuity.resume(self._offsets(), beginnings, group.ends())
        group.start_at(offsets)
        self._mark, self._next_report = None, 0.0
        log.info("Reading %s.", ", ".join(partition_name(*each) for each in offsets) or "no partitions")

    def _consume(self, stage: Stage, records: Sequence[Record]) -> None:
        """Commit these records, in smaller steps if a whole one will not go through."""
        size = len(records)
        while records:
            batch = records[:size]
            try:
                self._step(stage, batch)
            except (ConflictError, _BugError):
                size = max(len(batch) // 2, 1)
            else:
                records, size = records[size:], size * 2

    def _step(self, stage: Stage, batch: Sequence[Record]) -> None:
        now = int(time.time())
        lasts = {(record.topic, record.partition): record for record in batch}
        reached = {partition: record.offset + 1 for partition, record in lasts.items()}
        commit = partial(self._commit, stage, reached, lasts=list(lasts.values()))
        try:
            commit(partial(stage.step, batch, now))
        except _BugError as bug:
            if len(batch) > 1:
                raise
            # A record that trips a bug must not hold up every other patient in its partition.
            log.error("A record met an %s\n%s", bug, bug.trace)
            reason = str(bug)
            try:
                commit(lambda: Result([stage.reject(batch[0], reason, now)]))
            except _BugError as second:
                raise RuntimeError(f"a dead letter met an {second}\n{second.trace}") from None

    def _tick(self) -> None:
        group = self._group
        self._next_tick = time.monotonic() + TICK_SECONDS
        earlier = self._mark
        mark = self._mark = earlier or _Mark(int(time.time()), group.ends())
        positions = group.positions()
        if all(positions[partition] >= end for partition, end in mark.ends.items()):
            self._mark = None
            for stage in self._stages:
                if stage.store.offsets:
                    self._fire_timers(stage, positions, mark.time)
        group.mirror(self._offsets(), self._continuity.newest)
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + REPORT_SECONDS
            ends = group.ends() if mark is earlier else mark.ends
            self._continuity.registry.report({each: ends[each] - positions[each] for each in ends})

    def _fire_timers(self, stage: Stage, positions: Offsets, now: int) -> None:
        """If this fails, the timers are still set, and records are still served."""
        try:
            self._commit(stage, positions, partial(stage.tick, now))
        except ConflictError:
            pass
        except _BugError as bug:
            if time.monotonic() >= self._next_reminder:
                self._next_reminder = time.monotonic() + REMIND_SECONDS
                log.error("Timers cannot fire: they meet an %s\n%s", bug, bug.trace)

    def _share(self, stage: Stage, offsets: Offsets) -> dict[str, int]:
        """The stage's part of these offsets, under the names that its store uses."""
        return {
            partition_name(*each): offset
            for each, offset in offsets.items()
            if self._stage_of[each[0]] is stage
        }

    def _offsets(self) -> Offsets:
        return {
            each: self._stage_of[each.topic].store.offsets[partition_name(*each)]
            for each in self._group.partitions
        }


class _OutputTooLargeError(Exception):
    pass


class _BugError(Exception):
    """Stands in for an unforeseen error, whose own text is left out since it could quote a record."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"internal error: {type(error).__name__}")
        self.trace = "".join(traceback.format_tb(error.__traceback__))
