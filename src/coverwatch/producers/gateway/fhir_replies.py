"""The FHIR resources that the gateway answers with."""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from coverwatch.producers.gateway.facts import Delivery, Refusal, Remark, Skip
from coverwatch.producers.gateway.fhir_entries import FhirDelivery

if TYPE_CHECKING:
    from coverwatch.streaming.status import StayView

MAX_ISSUES = 100

_KINDS: dict[Skip | Refusal, tuple[str, int]] = {
    Refusal.MALFORMED: ("structure", 400),
    Refusal.TOO_LARGE: ("too-long", 413),
    Refusal.UNSUPPORTED: ("not-supported", 422),
    Refusal.UNIT: ("code-invalid", 422),
    Refusal.TIME: ("value", 422),
    Refusal.IDENTITY: ("business-rule", 422),
    Refusal.BUSY: ("throttled", 429),
    Refusal.UNAVAILABLE: ("transient", 503),
}
"""Each refusal's issue type, and its HTTP status when it concerns the whole request."""


def status_of(remarks: Sequence[Remark]) -> int:
    """Any refusal is an error, so that a sender who reads only the status still hears of it."""
    refusals = [remark for remark in remarks if isinstance(remark.reason, Refusal)]
    whole = [_KINDS[remark.reason][1] for remark in refusals if not remark.place.part]
    return whole[0] if whole else 422 if refusals else 200


def worst_first(remarks: Sequence[Remark]) -> list[Remark]:
    return sorted(remarks, key=lambda remark: isinstance(remark.reason, Skip))[:MAX_ISSUES]


def issue(severity: str, code: str, text: str) -> dict[str, Any]:
    return {"severity": severity, "code": code, "details": {"text": text}}


def outcome(remarks: Sequence[Remark], *more: dict[str, Any]) -> dict[str, Any]:
    issues = [
        issue("error", _KINDS[remark.reason][0], str(remark))
        if isinstance(remark.reason, Refusal)
        else issue("warning", "informational", str(remark))
        for remark in worst_first(remarks)
    ]
    return {"resourceType": "OperationOutcome", "issue": [*issues, *more]}


def reply(done: Delivery) -> tuple[int, dict[str, Any]]:
    """A batch, and a transaction that was taken, are answered entry by entry."""
    status = status_of(done.remarks)
    whole = any(not remark.place.part for remark in done.refusals) or (done.atomic and status != 200)
    if whole or not isinstance(done, FhirDelivery) or done.bundle_type not in ("batch", "transaction"):
        return status, outcome(done.remarks, issue("information", "informational", done.summary()))
    by_entry = defaultdict(list)
    for remark in done.remarks:
        by_entry[remark.place.number].append(remark)
    entries = []
    for remarks in (by_entry[number] for number in range(1, done.entries + 1)):
        own = HTTPStatus(status_of(remarks))
        response = {"status": f"{own.value} {own.phrase}"} | (
            {"outcome": outcome(remarks)} if remarks else {}
        )
        entries.append({"response": response})
    return 200, _bundle(f"{done.bundle_type}-response", entries)


def _bundle(kind: str, entries: list[dict[str, Any]]) -> dict[str, Any]:
    return {"resourceType": "Bundle", "type": kind} | ({"entry": entries} if entries else {})


def searched(query: Mapping[str, str], kind: str) -> tuple[str, str]:
    """The Patient or Encounter that a search names, and who issued that name.

    >>> searched({"patient": "p"}, "Patient"), searched({"patient.identifier": "urn:mrn|7"}, "Patient")
    (('Patient/p', ''), ('7', 'urn:mrn'))
    """
    parameter = kind.lower()
    if id_ := query.get(parameter):
        return f"{kind}/{id_.removeprefix(f'{kind}/')}", ""
    token = query.get(f"{parameter}:identifier") or query.get(f"{parameter}.identifier", "")
    system, bar, value = token.partition("|")
    return (value, system) if bar else (token, "")


def search_set(resources: list[dict[str, Any]]) -> dict[str, Any]:
    entries = [
        {"fullUrl": f"urn:uuid:{each['id']}", "resource": each, "search": {"mode": "match"}}
        for each in resources
    ]
    return _bundle("searchset", entries) | {"total": len(entries)}


def risk_assessment(stay: StayView, patient: str, visit: str, alpha: float) -> dict[str, Any]:
    """A prediction for each class. ``qualitativeRisk`` says whether the class is in the set."""
    hour = stay.hours[-1]
    predictions = [
        {
            "outcome": {"text": name},
            "probabilityDecimal": round(probability, 6),
            "qualitativeRisk": {
                "text": f"{'in' if name in hour.prediction_set else 'not in'} the prediction set"
            },
        }
        for name, probability in hour.probabilities.items()
    ]
    note = (
        f"Prediction set for hour {hour.hour}: {', '.join(hour.prediction_set) or 'empty'}. "
        f"Sets aim to hold the true class in {100 * (1 - alpha):g}% of patient-hours, which is no promise "
        "for one patient. The probabilities are the model's own. Research software, not a medical device."
    )
    return {
        "resourceType": "RiskAssessment",
        "id": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{stay.stay_id}/{hour.hour}")),
        "identifier": [{"value": stay.stay_id}],
        "status": "preliminary" if stay.open else "final",
        "method": {"text": "Coverwatch conformal prediction set"},
        "subject": _reference("Patient", patient)
        if patient
        else {"display": f"Patient of stay {stay.stay_id}"},
        **({"encounter": _reference("Encounter", visit)} if visit else {}),
        "occurrenceDateTime": hour.time.isoformat(),
        "prediction": predictions,
        "note": [{"text": note}],
    }


def _reference(kind: str, name: str) -> dict[str, Any]:
    return (
        {"reference": name} if name.startswith(f"{kind}/") else {"type": kind, "identifier": {"value": name}}
    )
