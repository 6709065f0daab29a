"""An alert in the form that each kind of receiver takes."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from coverwatch.consumers.notify.receivers import Format
from coverwatch.schema.messages import Alert

LEASE = timedelta(hours=1)
"""Alertmanager ends an alert by itself this long after it last heard of it."""

_CRITICAL = ("coverage_gap", "feed_silent")
_SLACK_CHARACTERS = 3_000


@dataclass(frozen=True)
class Payloads:
    namespace: str
    dashboard: str | None = None

    def of(self, alert: Alert, form: Format) -> Any:
        match form:
            case "slack":
                return self._for_slack(alert)
            case "alertmanager":
                return self.for_alertmanager([alert])
        return alert.model_dump(mode="json")

    def for_alertmanager(self, alerts: Sequence[Alert]) -> list[dict[str, Any]]:
        now = datetime.now(UTC)
        return [
            {
                "labels": self._labels(alert),
                "annotations": {"summary": alert.message},
                "startsAt": min(alert.time, now).isoformat(),
                "endsAt": (now + LEASE if alert.status == "firing" else now).isoformat(),
                **({"generatorURL": self._link(alert)} if self.dashboard else {}),
            }
            for alert in alerts
        ]

    def _labels(self, alert: Alert) -> dict[str, str]:
        """The same for both alerts of an incident, which is how Alertmanager pairs them."""
        labels = {
            "alertname": f"Coverwatch{alert.kind.title().replace('_', '')}",
            "severity": "critical" if alert.kind in _CRITICAL else "warning",
            "namespace": self.namespace,
            **alert.model_dump(include={"site", "class_name", "subgroup", "incident"}),
        }
        return {name: value for name, value in labels.items() if value}

    def _for_slack(self, alert: Alert) -> dict[str, Any]:
        """A feed's text goes in plain text alone, where it cannot mention anyone or make a link."""
        headline = f"Coverwatch {alert.status.upper()}: {alert.kind.replace('_', ' ')}"
        context = [_plain(f"{self.namespace}/{alert.id}")]
        if self.dashboard:
            link = html.escape(self._link(alert), quote=False)
            context.append({"type": "mrkdwn", "text": f"<{link}|See the evidence>", "verbatim": True})
        blocks = [
            {"type": "header", "text": _plain(headline)},
            {"type": "section", "text": _plain(alert.message)},
            {"type": "context", "elements": context},
        ]
        return {"text": headline, "blocks": blocks, "unfurl_links": False}

    def _link(self, alert: Alert) -> str:
        return f"{(self.dashboard or '').rstrip('/')}/incident?{urlencode({'id': alert.incident})}"


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": html.escape(text, quote=False)[:_SLACK_CHARACTERS], "emoji": False}
