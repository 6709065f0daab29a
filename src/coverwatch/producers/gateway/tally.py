"""What the gateway has taken, skipped and refused since it started. None of it names a patient."""

from __future__ import annotations

from collections import Counter as Counts

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from coverwatch.producers.gateway.facts import Code, Delivery

MAX_LISTED_CODES = 1_000


class Tally:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"coverwatch_gateway_{name}", text, ["form", *labels], registry=registry)

        self._deliveries = counter("deliveries", "Requests and HL7 messages.", "outcome")
        self._values = counter("values", "Measured values that Kafka has taken.")
        self._remarks = counter("unused", "Parts of deliveries that were skipped or refused.", "reason")
        self.ready = Gauge("coverwatch_gateway_ready", "Whether Kafka and Redis answer.", registry=registry)
        self.writing = Histogram(
            "coverwatch_gateway_write_seconds", "Time for one write to Kafka and Redis.", registry=registry
        )
        self._unmapped: Counts[tuple[str, str]] = Counts()
        self._displays: dict[tuple[str, str], str] = {}
        self._unlisted = 0

    def count(self, form: str, delivery: Delivery) -> None:
        self._deliveries.labels(form, "refused" if delivery.refusals else "accepted").inc()
        self._values.labels(form).inc(delivery.values)
        for reason, count in Counts(remark.reason for remark in delivery.remarks).items():
            self._remarks.labels(form, reason).inc(count)
        for code in delivery.unmapped:
            self._list(code)

    def _list(self, code: Code) -> None:
        key = code.system[:128], code.code[:128]
        if key in self._unmapped or len(self._unmapped) < MAX_LISTED_CODES:
            self._unmapped[key] += 1
            self._displays[key] = code.display[:128]
        else:
            self._unlisted += 1

    def unmapped(self) -> dict[str, object]:
        codes = [
            {"system": system, "code": code, "display": self._displays[system, code], "count": count}
            for (system, code), count in self._unmapped.most_common()
        ]
        return {"codes": codes, "unlisted": self._unlisted}
