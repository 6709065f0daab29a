"""What the workers leave in Redis about themselves, so that an operator needs nothing but its address."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from redis import Redis

from coverwatch.errors import CoverwatchError
from coverwatch.model.outputs import AnyModel, model_from_bytes
from coverwatch.state.redis_layout import LAYOUT
from coverwatch.streaming.policy import Policy

SILENT_SECONDS = 60
"""A partition whose worker has not reported for this long has none."""


class NotServedError(CoverwatchError):
    """No worker has started on this namespace."""


class Progress(BaseModel):
    partitions: int
    unattended: int
    """Partitions that no worker has reported on lately. Their lag is as it last was."""
    silent_seconds: int
    """The age of the oldest report."""
    lag: dict[str, int]
    """Records that are not yet read, by topic."""


class Registry:
    def __init__(self, client: Redis, namespace: str) -> None:
        self._client: Any = client
        self._namespace = namespace
        self._service, self._progress = (f"{namespace}:{LAYOUT}:{name}" for name in ("service", "progress"))

    def record(self, model: AnyModel, policy: Policy) -> None:
        """For a worker, once it has checked that the state was made with these."""
        fields = {"version": model.version, "policy": policy.model_dump_json()}
        if self.stamp() != tuple(value.encode() for value in fields.values()):
            self._client.hset(self._service, mapping=fields | {"model": model.to_bytes()})

    def stamp(self) -> tuple[bytes | None, ...]:
        """Changes whenever what ``read`` gives does."""
        return tuple(self._client.hmget(self._service, ["version", "policy"]))

    def read(self) -> tuple[AnyModel, Policy]:
        model, policy = self._client.hmget(self._service, ["model", "policy"])
        if model is None:
            raise NotServedError(
                f"this Redis has no service named {self._namespace!r}; "
                "start coverwatch serve, or check --redis and --namespace"
            )
        try:
            return model_from_bytes(model), Policy.model_validate_json(policy)
        except ValidationError:
            raise CoverwatchError("the service runs another release of Coverwatch; use the same") from None

    def report(self, lags: Mapping[tuple[str, int], int]) -> None:
        """For a worker, every few seconds: the unread records in each of its partitions."""
        now = self._now()
        fields = {
            f"{topic}:{number}": json.dumps([max(lag, 0), now]) for (topic, number), lag in lags.items()
        }
        self._client.hset(self._progress, mapping=fields)

    def progress(self) -> Progress:
        reports, now = self._client.hgetall(self._progress), self._now()
        lag: dict[str, int] = {}
        ages = []
        for partition, report in sorted(reports.items()):
            topic = partition.decode().removeprefix(f"{self._namespace}.").partition(":")[0]
            records, time = json.loads(report)
            lag[topic] = lag.get(topic, 0) + records
            ages.append(now - time)
        unattended = sum(age > SILENT_SECONDS for age in ages)
        return Progress(
            partitions=len(ages), unattended=unattended, silent_seconds=max(ages, default=0), lag=lag
        )

    def _now(self) -> int:
        return int(self._client.time()[0])  # One clock for all machines.
