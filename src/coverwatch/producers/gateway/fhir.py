"""What FHIR R4 Observations, Patients, Encounters and Conditions say."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

# The library has no R4. Its R4B takes every R4 example of these resources.
from fhir.resources.R4B.condition import Condition
from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from fhir.resources.R4B.encounter import Encounter
from fhir.resources.R4B.observation import Observation
from fhir.resources.R4B.patient import Patient
from pydantic import BaseModel, ValidationError

from coverwatch.errors import explain
from coverwatch.producers.gateway import mdc
from coverwatch.producers.gateway.codes import Codes
from coverwatch.producers.gateway.facts import (
    Code,
    Delivery,
    Diagnosis,
    Person,
    Place,
    Refusal,
    Result,
    Skip,
    Subject,
    UnusableError,
    Visit,
)
from coverwatch.producers.gateway.fhir_entries import Entry, FhirDelivery, entries, objects
from coverwatch.producers.gateway.fhir_times import moment, moves_of
from coverwatch.schema.tasks import TASKS

Resource = TypeVar("Resource", bound=BaseModel)

_UCUM = "http://unitsofmeasure.org"
_RESULTED = ("preliminary", "final", "amended", "corrected", "unknown")
_VOID = ("cancelled", "entered-in-error")
_NOT_IN_A_BED = ("AMB", "FLD", "HH", "PRENC", "VR")


def read_fhir(body: bytes, site: str, codes: Codes, now: int) -> FhirDelivery:
    delivery = FhirDelivery()
    reader = _Reader(delivery, site, codes, now)
    with delivery.reading(Place()):
        for entry in entries(body, delivery):
            with delivery.reading(entry.place):
                reader.read(entry)
    return delivery


class _Reader:
    def __init__(self, delivery: FhirDelivery, site: str, codes: Codes, now: int) -> None:
        self._delivery, self._site, self._codes, self._now = delivery, site, codes, now
        self._validated: dict[Entry, Any] = {}

    def read(self, entry: Entry) -> None:
        match entry.resource.get("resourceType"):
            case "Observation":
                self._observation(entry, self._valid(entry, Observation))
            case "Patient":
                self._patient(entry, self._valid(entry, Patient))
            case "Encounter":
                self._encounter(entry, self._valid(entry, Encounter))
            case "Condition":
                self._condition(entry, self._valid(entry, Condition))
            case str(kind):
                raise UnusableError(Skip.NOT_NEEDED, f"{kind[:64]} is not a resource that is read")
            case _:
                raise UnusableError(Refusal.MALFORMED, "a resource needs a resourceType")

    def _valid(self, entry: Entry, kind: type[Resource]) -> Resource:
        parts = entry.resource, *objects(entry.resource.get("component"))
        if any(part.get("modifierExtension") for part in parts):
            raise UnusableError(Refusal.UNSUPPORTED, "a modifierExtension may change what the resource means")
        elements = {
            name: value for name, value in entry.resource.items() if name not in ("text", "contained")
        }
        try:
            return kind.model_validate(elements)
        except ValidationError as error:
            raise UnusableError(Refusal.MALFORMED, f"not a valid {entry.kind}: {explain(error)}") from None
        except (TypeError, ValueError, KeyError, AttributeError, ArithmeticError):
            # The library's own validators take some elements' types for granted.
            raise UnusableError(Refusal.MALFORMED, f"not a valid {entry.kind}") from None

    def _subject(self, entry: Entry) -> Subject:
        lineage = list(entry.and_panels())
        about = next((each for each in lineage if "subject" in each.resource), entry)
        patient, issuer = about.target("subject", "Patient")
        if not patient:
            raise UnusableError(Refusal.IDENTITY, "subject must name a Patient by its id or an identifier")
        within = next((each for each in lineage if "encounter" in each.resource), entry)
        return Subject(self._site, patient, issuer, within.target("encounter", "Encounter")[0])

    def _observation(self, entry: Entry, observation: Observation) -> None:
        for each in entry.and_panels():
            if (status := each.resource.get("status")) in _VOID:
                self._withdraw(entry, observation)
                whose = "its" if each is entry else "its report's or panel's"
                raise UnusableError(Skip.WITHDRAWN, f"{whose} status is {status}")
        if observation.status == "registered":
            raise UnusableError(Skip.NO_VALUE, "it has no result yet")
        if observation.status not in _RESULTED:
            raise UnusableError(Refusal.MALFORMED, "that is not a status of an Observation")
        if observation.focus:
            raise UnusableError(Skip.NOT_NEEDED, "it has a focus, so it is not about the patient")
        parts: list[Any] = list(observation.component or ())
        if observation.valueQuantity or not (parts or observation.hasMember):
            parts.append(observation)
        if not parts:
            raise UnusableError(Skip.NO_VALUE, "it is a panel, whose members are read on their own")
        about = None
        for part in parts:
            with self._delivery.reading(entry.place):
                quantity = part.valueQuantity
                if quantity is None or quantity.value is None or quantity.comparator:
                    raise UnusableError(Skip.NO_VALUE, "it has no exact valueQuantity")
                source = self._codes.source(_codes(part.code), self._delivery)
                coded = quantity.code and (quantity.system in (_UCUM, None) or quantity.code in mdc.UNITS)
                value = source.value(float(quantity.value), (quantity.code if coded else quantity.unit) or "")
                subject, time = about = about or (self._subject(entry), self._effective(entry, observation))
                self._delivery.facts.append(
                    Result(entry.place, subject, time, source.variable.name, value, source.rank)
                )

    def _withdraw(self, entry: Entry, observation: Observation) -> None:
        """An earlier copy may have been used. One that has no code, patient or time cannot have been."""
        parts: list[Any] = [] if observation.focus else [observation, *(observation.component or ())]
        for part in parts:
            if part.valueQuantity or observation.status == "entered-in-error":
                with suppress(UnusableError):
                    source = self._codes.source(_codes(part.code), Delivery())
                    subject, time = self._subject(entry), self._effective(entry, observation)
                    self._delivery.facts.append(
                        Result(entry.place, subject, time, source.variable.name, None, source.rank)
                    )

    def _effective(self, entry: Entry, observation: Observation) -> int:
        """When it was measured, or failing that when it was reported."""
        lineage: list[Any] = [observation]
        if not any(name.startswith("effective") for name in entry.resource):
            for panel in list(entry.and_panels())[1:]:
                if panel not in self._validated:
                    kind = DiagnosticReport if panel.kind == "DiagnosticReport" else Observation
                    self._validated[panel] = self._valid(panel, kind)
                lineage.append(self._validated[panel])
        for each in lineage:
            if (
                when := each.effectiveDateTime
                or each.effectivePeriod
                or getattr(each, "effectiveInstant", None)
            ):
                return moment(when, self._now)
        return moment(observation.issued, self._now)

    def _patient(self, entry: Entry, patient: Patient) -> None:
        name, issuer = entry.name()
        if not name:
            raise UnusableError(Skip.NOT_NEEDED, "a Patient without an id or identifier cannot be met again")
        sex = patient.gender if patient.gender in ("female", "male", "other") else None
        birth = str(patient.birthDate or "")
        self._delivery.facts.append(Person(entry.place, Subject(self._site, name, issuer), birth, sex, True))

    def _encounter(self, entry: Entry, encounter: Encounter) -> None:
        subject, period = self._subject(entry)._replace(visit=entry.name()[0]), encounter.period
        if not subject.visit:
            raise UnusableError(Refusal.IDENTITY, "an Encounter needs an id or an identifier")
        moves = []
        if encounter.status not in _VOID:
            if encounter.status == "planned" or getattr(encounter.class_fhir, "code", None) in _NOT_IN_A_BED:
                raise UnusableError(Skip.NOT_NEEDED, "it is not a stay in hospital, or not yet")
            start = moment(period and period.start, self._now)
            # Before it is finished, an end is only what is expected.
            end = (
                moment(period.end, self._now)
                if period and period.end and encounter.status == "finished"
                else None
            )
            if end is not None and end < start:
                raise UnusableError(Refusal.TIME, "its period ends before it starts")
            moves = moves_of(encounter.location or [], start, end, self._now)
        parent = entry.target("partOf", "Encounter")[0]
        self._delivery.facts.append(Visit(entry.place, subject, moves, whole=True, parent=parent))

    def _condition(self, entry: Entry, condition: Condition) -> None:
        """Only a confirmed onset makes a label. When it was recorded or billed is not when it began."""
        label = self._codes.label(_codes(condition.code))
        if label is None:
            raise UnusableError(Skip.NO_LABEL, "the code table has no label for its code")
        subject, id_ = self._subject(entry), entry.name()[0][:128] or label
        status = {code.code for code in _codes(condition.verificationStatus)}
        if status & {"refuted", "entered-in-error"}:
            self._delivery.facts.append(Diagnosis(entry.place, subject, id_, None, None))
        if "confirmed" not in status:
            raise UnusableError(Skip.NO_LABEL, "its verificationStatus is not confirmed")
        tasks = [task for task in TASKS.values() if label.casefold() in map(str.casefold, task.classes)]
        when, onset = condition.onsetDateTime or condition.onsetPeriod, None
        if any(task.needs_onset(task.find_class(label)) for task in tasks):
            if not when:
                raise UnusableError(
                    Refusal.TIME, f"a {label} label needs onsetDateTime; recordedDate is no onset"
                )
            onset = moment(when, self._now)
        elif isinstance(when, datetime) and not tasks:
            onset = moment(when, self._now)
        self._delivery.facts.append(Diagnosis(entry.place, subject, id_, label, onset))


def _codes(concept: Any) -> list[Code]:
    if concept is None:
        return []
    coded = [
        Code(each.system or "", each.code, each.display or "") for each in concept.coding or () if each.code
    ]
    return coded or ([Code("", concept.text)] if concept.text else [])
