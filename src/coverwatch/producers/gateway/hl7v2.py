"""What HL7 v2 results (ORU^R01) and patient movements (ADT) say."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from coverwatch.producers.gateway.codes import Codes
from coverwatch.producers.gateway.facts import (
    Code,
    Delivery,
    Merge,
    Move,
    Person,
    Place,
    Refusal,
    Result,
    Skip,
    Subject,
    UnusableError,
    Visit,
)
from coverwatch.producers.gateway.hl7_message import Clock, Segment, parse
from coverwatch.producers.gateway.settings import FeedSettings

_MOVES: dict[str, Literal["admit", "transfer", "discharge"]] = {
    "A01": "admit",
    "A02": "transfer",
    "A03": "discharge",
    "A04": "admit",  # registration
    "A06": "admit",  # from outpatient to inpatient
    "A07": "discharge",  # and back
    "A11": "discharge",  # cancelled admission
    "A12": "transfer",  # cancelled transfer: PV1-3 is where the patient really is
    "A13": "admit",  # cancelled discharge
    "A17": "transfer",  # two patients swap beds
}
_UPDATES = ("A08", "A31")
_MERGES = ("A18", "A34", "A40", "A47")
_IN_A_BED = ("I", "E")
_SEXES = {"F": "female", "M": "male", "O": "other", "A": "other"}
_NUMBER = re.compile(r"[+-]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})", re.ASCII)
_NUMBER_TYPES = {"MR": 0, "PI": 1, "": 2}
"""Best first. Any other, such as a national number, may be a dummy that many patients share."""
_INVALID = {"INV", "NAV", "CAL", "TEST", "DEMO"}
"""What IHE PCD monitors put in OBX-8 beside a number that is not the patient's."""


@dataclass
class _Order:
    obr: Segment = field(default_factory=Segment)
    specimen: Segment = field(default_factory=Segment)
    results: list[Segment] = field(default_factory=list)


@dataclass
class _Patient:
    pid: Segment
    pv1: Segment = field(default_factory=Segment)
    mrg: Segment = field(default_factory=Segment)
    orders: list[_Order] = field(default_factory=lambda: [_Order()])


def read_hl7(text: str, settings: FeedSettings, codes: Codes, now: int) -> Delivery:
    delivery = Delivery()
    with delivery.reading(Place()):
        _Reader(parse(text), delivery, settings, codes, now).read()
    return delivery


class _Reader:
    def __init__(
        self, segments: list[Segment], delivery: Delivery, settings: FeedSettings, codes: Codes, now: int
    ) -> None:
        self._segments, self._delivery, self._settings, self._codes = segments, delivery, settings, codes
        self._msh = segments[0]
        self._evn = next((each for each in segments if each.place.part == "EVN"), Segment())
        self._clock = Clock(self._msh, settings.timezone, now)

    def read(self) -> None:
        msh = self._msh
        kind, event = msh.code(9), msh.code(9, 2) or self._evn.code(1)
        if kind == "ACK" or (kind == "ADT" and event not in (*_MOVES, *_UPDATES, *_MERGES)):
            raise UnusableError(Skip.NOT_NEEDED, "it says nothing about a stay")
        if kind != "ADT" and (kind, event) != ("ORU", "R01"):
            raise UnusableError(Refusal.UNSUPPORTED, "only ORU^R01 and ADT messages are read")
        if msh.code(11) != (mode := self._settings.processing_id):
            raise UnusableError(Refusal.UNSUPPORTED, f"MSH-11 is not {mode}, the gateway's --processing-id")
        site = self._site()
        for patient in self._patients():
            with self._delivery.reading(patient.pid.place):
                pid, birth = patient.pid, _birth(patient.pid(7))
                corrects = kind == "ADT" and event in _UPDATES + _MERGES
                subject = Subject(site, *_number(pid, 3), patient.pv1(19), "" if corrects else birth)
                self._delivery.facts.append(
                    Person(pid.place, subject, birth, _SEXES.get(pid.code(8)), corrects)
                )
                if kind == "ORU":
                    for order in patient.orders:
                        self._order(order, subject, patient.pv1(3))
                elif event in _MERGES:
                    former = Subject(site, *_number(patient.mrg, 1))
                    self._delivery.facts.append(Merge(pid.place, subject, former))
                elif event != "A31":
                    self._movement(
                        event, patient.pv1, subject, patient.pv1.place if patient.pv1(0) else pid.place
                    )

    def _site(self) -> str:
        if not self._settings.facilities:
            return self._settings.site
        for facility, site in self._settings.facilities.items():
            if facility.casefold() in (self._msh(4).casefold(), self._msh(4, 2).casefold()):
                return site
        raise UnusableError(
            Refusal.IDENTITY, f"the facility {self._msh(4)!r} is not in the gateway's --facilities"
        )

    def _patients(self) -> list[_Patient]:
        patients: list[_Patient] = []
        for segment in self._segments:
            name = segment.place.part
            if name == "PID":
                patients.append(_Patient(segment))
            elif patients:
                patient = patients[-1]
                match name:
                    case "PV1":
                        patient.pv1 = segment
                    case "MRG":
                        patient.mrg = segment
                    case "OBR":
                        patient.orders.append(_Order(segment))
                    case "SPM":
                        patient.orders[-1].specimen = segment
                    # After an SPM, it is about the specimen.
                    case "OBX" if not patient.orders[-1].specimen(0):
                        patient.orders[-1].results.append(segment)
            elif name == "OBX":
                raise UnusableError(Refusal.IDENTITY, "an OBX comes before any PID segment")
        if not patients:
            raise UnusableError(Refusal.IDENTITY, "the message has no PID segment")
        return patients

    def _movement(self, event: str, pv1: Segment, subject: Subject, place: Place) -> None:
        with self._delivery.reading(place):
            if event in ("A04", "A08") and pv1.code(2) not in _IN_A_BED:
                raise UnusableError(Skip.NOT_NEEDED, "the patient is neither an inpatient nor an emergency")
            # Some systems give these as dates alone. The event's own time is then the better one.
            admitted, discharged = (text if re.match(r"\d{10}", text) else "" for text in (pv1(44), pv1(45)))
            stated = {"A01": admitted, "A04": admitted, "A03": discharged, "A08": discharged}.get(event)
            moves = []
            if stated or event != "A08":
                time = self._clock(stated or self._evn(6) or self._evn(2) or self._msh(7))
                moves.append(Move(time, _MOVES.get(event, "discharge"), (pv1(3)[:128],) if pv1(3) else ()))
            since = self._clock(admitted) if admitted and event in ("A02", "A03", "A08") else None
            if moves and since is not None and since > moves[0].time:
                raise UnusableError(Refusal.TIME, "the event is from before the admission in PV1-44")
            self._delivery.facts.append(Visit(place, subject, moves, since=since))

    def _order(self, order: _Order, subject: Subject, unit: str) -> None:
        # In a device's tree of sub-ids, such as 1.0.1 and 1.0.1.2, a reading takes the time of its branch.
        branches = {obx(4): obx(14) for obx in order.results if obx(14) and not obx(5)}
        for obx in order.results:
            with self._delivery.reading(obx.place):
                number = None if obx.code(11) in ("D", "W") else _value(obx, order.obr)
                codes = [
                    Code(obx(3, at + 2), code, obx(3, at + 1)) for at in (1, 4) if (code := _code(obx, 3, at))
                ]
                source = self._codes.source(codes, self._delivery)
                value = None if number is None else source.value(number, _unit(obx))
                time = obx(14) or _inherited(obx(4), branches) or order.obr(7) or order.specimen(17)
                taken = self._clock(time or self._msh(7))
                self._delivery.facts.append(
                    Result(obx.place, subject, taken, source.variable.name, value, source.rank, unit[:128])
                )
                if value is None:
                    raise UnusableError(Skip.WITHDRAWN, "it is marked as deleted or wrong")


def _value(obx: Segment, obr: Segment) -> float:
    if obx.code(11) in ("I", "N", "O", "X") or obr.code(25) == "X":
        raise UnusableError(Skip.NO_VALUE, "it is pending, or was cancelled")
    if any(obx.code(8, repeat=repeat) in _INVALID for repeat in obx.repeats(8)):
        raise UnusableError(Skip.NO_VALUE, "the device marks it as invalid")
    text = obx(5) if obx.code(2) in ("NM", "ST", "TX", "") else ""
    if obx.code(2) == "SN" and obx(5) in ("", "=") and not obx(5, 3):
        text = obx(5, 2)
    if re.fullmatch(r"[+-]?\d+,\d+", text):
        raise UnusableError(
            Refusal.MALFORMED, "a comma in a number may mark decimals or thousands; use a point"
        )
    if len(obx.repeats(5)) > 1 or not _NUMBER.fullmatch(text):
        raise UnusableError(Skip.NO_VALUE, "it is not one exact number")
    return float(text)


def _code(obx: Segment, field: int, at: int) -> str:
    """An MDC term that a device has no number for comes as 0, with its reference id."""
    code, text = obx(field, at), obx(field, at + 1)
    return text if code == "0" and obx.code(field, at + 2) == "MDC" else code


def _unit(obx: Segment) -> str:
    code, text = _code(obx, 6, 1), obx(6, 2)
    # Laboratories seldom escape the caret of 10^9/L, which then parts two components.
    if code.casefold() in ("10", "x10") and re.match(r"\d+/", text):
        return f"{code}^{text}"
    return code or text


def _inherited(sub_id: str, branches: dict[str, str]) -> str:
    for _ in range(5):
        sub_id = sub_id.rpartition(".")[0]
        if sub_id and sub_id in branches:
            return branches[sub_id]
    return ""


def _number(segment: Segment, field: int) -> tuple[str, str]:
    """Of a patient's numbers the hospital's own, and who issued it."""
    given = [repeat for repeat in segment.repeats(field) if segment(field, repeat=repeat)]
    if not given:
        raise UnusableError(Refusal.IDENTITY, f"{'PID-3' if field == 3 else 'MRG-1'} has no patient number")
    best = min(given, key=lambda repeat: _NUMBER_TYPES.get(segment.code(field, 5, repeat), 3))
    return segment(field, repeat=best), segment(field, 4, 1, best) or segment(field, 4, 2, best)


def _birth(text: str) -> str:
    match = re.match(r"(\d{4})(\d\d)?(\d\d)?", text, re.ASCII)
    return "-".join(filter(None, match.groups())) if match else ""
