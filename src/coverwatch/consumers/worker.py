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

from kafka.errors import KafkaError
from redis import RedisError

from coverwatch.consumers.continuity import Continuity
from coverwatch.consumers.group import Group, Offsets
from coverwatch.consumers.stages import Record, Result, Stage, partition_name
from coverwatch.producers.publisher import Publisher
from coverwatch.state.redis_outbox import Entry, Outbox
from coverwatch.state.redis_store import ConflictError

log = logging.getLogger(__name__)

TICK_SECONDS = 1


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
        self._next_tick = 0.0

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
                group.mirror(self._offsets(), wait=True)

    def _commit(self, stage: Stage, offsets: Mapping[str, int], result: Result) -> None:
        entry = stage.store.commit(offsets, result.messages, result.homes)
        self._continuity.reached = self._offsets()
        if entry:
            self._deliver(entry)

    def _deliver(self, entry: Entry) -> None:
        self._publisher.publish(entry.messages, entry.generation)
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
        self._mark = None
        log.info("Reading %s.", ", ".join(partition_name(*each) for each in offsets) or "no partitions")

    def _consume(self, stage: Stage, records: Sequence[Record]) -> None:
        """Commit these records, in smaller steps if a whole one will not go through."""
        size = len(records)
        while records:
            batch = records[:size]
            reached = {(record.topic, record.partition): record.offset + 1 for record in batch}
            try:
                self._commit(stage, self._share(stage, reached), self._step(stage, batch))
            except (ConflictError, _SuspectBatchError):
                size = max(len(batch) // 2, 1)
            else:
                records, size = records[size:], size * 2

    @staticmethod
    def _step(stage: Stage, batch: Sequence[Record]) -> Result:
        now = int(time.time())
        try:
            return stage.step(batch, now)
        except (RedisError, MemoryError):
            raise
        except Exception as error:
            # A record that trips a bug must not hold up every other patient in its partition.
            stage.store.rollback()
            if len(batch) > 1:
                raise _SuspectBatchError from None
            # The error's own text is left out, since it could quote the record.
            reason = f"internal error: {type(error).__name__}"
            log.error("A record met an %s\n%s", reason, "".join(traceback.format_tb(error.__traceback__)))
            return Result([stage.reject(batch[0], reason, now)])

    def _tick(self) -> None:
        group = self._group
        self._next_tick = time.monotonic() + TICK_SECONDS
        mark = self._mark = self._mark or _Mark(int(time.time()), group.ends())
        positions = group.positions()
        if all(positions[partition] >= end for partition, end in mark.ends.items()):
            self._mark = None
            for stage in self._stages:
                if stage.store.offsets:
                    with suppress(ConflictError):  # The timers are still set, and fire next time.
                        self._commit(stage, self._share(stage, positions), stage.tick(mark.time))
        group.mirror(self._offsets())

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


class _SuspectBatchError(Exception):
    """Some record of the batch makes the step fail."""
