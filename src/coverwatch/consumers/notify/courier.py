"""Delivery. Each receiver has a thread and a ledger of its own, so one that is down holds up no other.

An alert is settled only after its receiver has answered 2xx. So none is missed, and one may come twice.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any
from urllib.parse import quote

import httpx2
from redis import Redis, RedisError

from coverwatch.consumers.notify.ledger import Ledger
from coverwatch.consumers.notify.payloads import Payloads
from coverwatch.consumers.notify.receivers import Receiver
from coverwatch.schema.messages import Alert
from coverwatch.state.redis_meta import Meta

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
REQUEST_SECONDS = 10
MAX_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 900
KEEP_ALIVE_SECONDS = 60
REPORT_SECONDS = 30

_ABOUT_THE_MESSAGE = (400, 413, 422)
"""Statuses that refuse one alert. Other incidents go ahead of it."""


class _UndeliveredError(Exception):
    """Its text is safe to log: it has no part of the address or of the reply."""

    def __init__(self, cause: str, status: int = 0, retry_after: str = "") -> None:
        super().__init__(cause)
        self.status = status
        self.wait = min(float(retry_after), MAX_RETRY_AFTER_SECONDS) if retry_after.isdecimal() else 0


class Courier:
    def __init__(self, name: str, receiver: Receiver, client: Redis, payloads: Payloads) -> None:
        self._name, self._receiver, self._payloads = name, receiver, payloads
        self._ledger = Ledger(client, payloads.namespace, name)
        self._http = receiver.client(REQUEST_SECONDS)
        self._failures = 0
        self._error: str | None = None
        self._retry_at = self._keep_alive_at = self._report_at = 0.0
        self._reported: tuple[int, str | None] | None = None

    def run(self, stop: Event) -> None:
        try:
            while not stop.is_set():
                try:
                    self._round(stop)
                except RedisError as error:
                    self._complain(f"Redis failed with {type(error).__name__}")
                stop.wait(POLL_SECONDS)
        finally:
            self._http.close()
            stop.set()  # After a bug, the whole notifier ends rather than run on without this receiver.

    def _round(self, stop: Event) -> None:
        ledger, owed = self._ledger, self._ledger.owed()
        if time.monotonic() >= self._retry_at:
            try:
                if owed and ledger.turn.acquire(blocking=False):
                    try:
                        self._deliver(ledger.owed(), stop)
                    finally:
                        ledger.turn.release()
                self._keep_alive()
            except _UndeliveredError as error:
                backoff = min(POLL_SECONDS * 2 ** min(self._failures, 20), MAX_BACKOFF_SECONDS)
                self._failures, self._retry_at = (
                    self._failures + 1,
                    time.monotonic() + max(backoff, error.wait),
                )
                self._complain(str(error))
            else:
                self._failures, self._error = 0, None
            owed = ledger.owed() if owed else owed
        standing = len(owed), self._error
        if standing != self._reported or time.monotonic() >= self._report_at:
            ledger.report(*standing)
            self._reported, self._report_at = standing, time.monotonic() + REPORT_SECONDS

    def _deliver(self, owed: list[Alert], stop: Event) -> None:
        self._ledger.settle([alert for alert in owed if not self._receiver.wants(alert)])
        refused: dict[str, _UndeliveredError] = {}
        for alert in filter(self._receiver.wants, owed):
            if stop.is_set() or alert.incident in refused:
                continue
            self._ledger.turn.reacquire()
            key = quote(f"{self._payloads.namespace}/{alert.id}")
            try:
                self._post(self._payloads.of(alert, self._receiver.format), {"Idempotency-Key": key})
            except _UndeliveredError as error:
                if error.status not in _ABOUT_THE_MESSAGE:
                    raise
                refused[alert.incident] = error
            else:
                self._ledger.settle([alert])
                fields = {"receiver": self._name, "alert": alert.id}
                log.info("Sent %s to %s.", alert.id, self._name, extra={"fields": fields})
        if refused:
            self._keep_alive()
            raise next(iter(refused.values()))

    def _keep_alive(self) -> None:
        """Alertmanager ends an alert that is not repeated, and forgets them all when it restarts."""
        if self._receiver.format == "alertmanager" and time.monotonic() >= self._keep_alive_at:
            if firing := list(filter(self._receiver.wants, self._ledger.firing())):
                self._post(self._payloads.for_alertmanager(firing), {})
            self._keep_alive_at = time.monotonic() + KEEP_ALIVE_SECONDS

    def _post(self, body: Any, headers: Mapping[str, str]) -> None:
        try:
            # As a stream, so that the reply's body is never read, however large it is.
            with self._http.stream("POST", self._receiver.address, json=body, headers=headers) as reply:
                status, retry_after = reply.status_code, reply.headers.get("retry-after", "")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            cause = "its certificate is not trusted" if untrusted else type(error).__name__
            raise _UndeliveredError(f"it cannot be reached ({cause})") from None
        if not 200 <= status < 300:
            hint = ", and redirects are not followed" if 300 <= status < 400 else ""
            raise _UndeliveredError(f"it answered {status}{hint}", status, retry_after)

    def _complain(self, cause: str) -> None:
        if cause != self._error:
            fields = {"fields": {"receiver": self._name}}
            log.warning("Cannot notify %s: %s. Trying until it works.", self._name, cause, extra=fields)
        self._error = cause


def notify(receivers: Mapping[str, Receiver], client: Redis, payloads: Payloads, stop: Event) -> None:
    """Deliver until ``stop`` is set."""
    for library in ("httpx2", "httpcore2"):  # They log whole URLs, and a webhook's URL is its password.
        logging.getLogger(library).setLevel(logging.WARNING)
    couriers = [Courier(name, receiver, client, payloads) for name, receiver in receivers.items()]
    if not Meta(client, payloads.namespace).exists():
        log.warning("This Redis has no service named %r yet. Waiting for one.", payloads.namespace)
    log.info("Notifying %s.", ", ".join(receivers))
    with ThreadPoolExecutor(len(couriers)) as pool:
        list(pool.map(lambda courier: courier.run(stop), couriers))
