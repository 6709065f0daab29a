"""FHIR R4 requests: the resources in a body, and what each one's references lead to."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from coverwatch.producers.gateway.bodies import check_count, documents
from coverwatch.producers.gateway.facts import Delivery, Place, Refusal, Skip, UnusableError

Json = dict[str, Any]

_LITERAL = re.compile(r"(?:(?P<base>https?://.+?)/)?(?P<name>[A-Za-z]+/[A-Za-z0-9.-]+)(?:/_history/[^/]+)?")
_CONDITIONAL = re.compile(r"[A-Za-z]+\?identifier=([^&]+)")
_MAX_REFERENCE = 1_000
_MAX_PANELS = 8


@dataclass(eq=False)
class Entry:
    place: Place
    resource: Json
    url: str = ""
    bundle: dict[str, Entry] = field(default_factory=dict)
    """Its neighbours, by every name that a reference may use."""
    container: Entry | None = None
    panel: Entry | None = None
    """The report or panel that lists it."""

    @property
    def kind(self) -> str:
        return str(self.resource.get("resourceType"))

    def and_panels(self) -> Iterator[Entry]:
        """A member may leave its patient, visit and time to what lists it."""
        entry: Entry | None = self
        for _ in range(_MAX_PANELS):
            if entry is not None:
                yield entry
                entry = entry.panel

    def find(self, reference: str) -> Entry | None:
        if reference.startswith("#"):
            owner = self.container or self
            return owner.bundle.get(f"{id(owner)}{reference}")
        return self.bundle.get(f"{self._base}/{reference}") or self.bundle.get(reference)

    @property
    def _base(self) -> str:
        match = _LITERAL.fullmatch(self.url[:_MAX_REFERENCE])
        return (match and match["base"]) or ""

    def name(self) -> tuple[str, str]:
        """What it is known by beyond this request, and who issued that."""
        id_ = self.resource.get("id")
        if isinstance(id_, str) and id_ and not self.container:
            return f"{self.kind}/{id_}", self._base
        identifiers = objects(self.resource.get("identifier"))
        return _identifier(
            next(filter(_is_record_number, identifiers), None) or next(iter(identifiers), None)
        )

    def target(self, element: str, kind: str) -> tuple[str, str]:
        """The same for what an element refers to. Both are empty if it names nothing of this kind."""
        reference = self.resource.get(element)
        if not isinstance(reference, dict) or str(reference.get("type", kind)).rpartition("/")[2] != kind:
            return "", ""
        literal = str(reference.get("reference", ""))[:_MAX_REFERENCE]
        if match := _LITERAL.fullmatch(literal):
            return (
                (match["name"], match["base"] or self._base)
                if match["name"].startswith(f"{kind}/")
                else ("", "")
            )
        if (entry := self.find(literal)) is not None:
            return entry.name() if entry.kind == kind else ("", "")
        if (match := _CONDITIONAL.fullmatch(literal)) and literal.startswith(f"{kind}?"):
            system, _, value = unquote(match[1]).rpartition("|")
            return value, system
        return _identifier(reference.get("identifier"))


def objects(value: object) -> list[Json]:
    """For a list that has not been validated yet."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _is_record_number(identifier: Json) -> bool:
    kind = identifier.get("type")
    return isinstance(kind, dict) and any(
        each.get("code") in ("MR", "VN") for each in objects(kind.get("coding"))
    )


def _identifier(identifier: object) -> tuple[str, str]:
    if not isinstance(identifier, dict) or not isinstance(identifier.get("value"), str):
        return "", ""
    return identifier["value"].strip(), str(identifier.get("system") or "")


@dataclass
class FhirDelivery(Delivery):
    bundle_type: str = ""
    entries: int = 0
    """Both only if the whole body is one Bundle."""


def entries(body: bytes, delivery: FhirDelivery) -> list[Entry]:
    """Every resource, out of any Bundles and containers."""
    found: list[Entry] = []
    top: dict[str, Entry] = {}
    for place, resource in documents(body, delivery):
        if not place.part and resource.get("resourceType") == "Bundle":
            delivery.bundle_type = str(resource.get("type"))
            delivery.atomic = delivery.bundle_type == "transaction"
            delivery.entries = len(objects(resource.get("entry")))
        _unwrap(Entry(place, resource, bundle=top), found, delivery)
    for entry in found:
        for member in objects(entry.resource.get("result")) + objects(entry.resource.get("hasMember")):
            if (listed := entry.find(str(member.get("reference")))) is not None:
                listed.panel = entry
    return found


def _unwrap(entry: Entry, found: list[Entry], delivery: Delivery) -> None:
    check_count(len(found) + len(delivery.remarks) + 1)
    if entry.kind != "Bundle":
        found.append(entry)
        own = f"{id(entry.container)}#" if entry.container else f"{entry.kind}/"
        entry.bundle[f"{own}{entry.resource.get('id')}"] = entry
        if entry.url and not entry.container:
            entry.bundle[entry.url] = entry
        for resource in () if entry.container else objects(entry.resource.get("contained")):
            _unwrap(Entry(entry.place, resource, entry.url, entry.bundle, entry), found, delivery)
        return
    items, neighbours = entry.resource.get("entry", []), dict[str, Entry]()
    with delivery.reading(entry.place):
        if not isinstance(items, list) or len(items) != len(objects(items)):
            raise UnusableError(Refusal.MALFORMED, "Bundle.entry must be an array of objects")
    outdated = _outdated(objects(items)) if entry.resource.get("type") == "history" else ()
    for number, item in enumerate(objects(items), 1):
        place = entry.place if entry.place.part else Place("entry", number)
        held, request = item.get("resource"), item.get("request")
        if isinstance(held, dict) and number not in outdated:
            _unwrap(Entry(place, held, str(item.get("fullUrl", "")), neighbours), found, delivery)
            continue
        check_count(len(found) + len(delivery.remarks) + 1)
        with delivery.reading(place):
            if number in outdated:
                raise UnusableError(Skip.NOT_NEEDED, "the history holds a later version of it")
            if isinstance(request, dict) and request.get("method") == "DELETE":
                raise UnusableError(
                    Skip.WITHDRAWN, "nothing is deleted; send the resource as entered-in-error"
                )
            raise UnusableError(Skip.NOT_NEEDED, "the entry holds no resource")


def _outdated(history: list[Json]) -> set[int]:
    """The entries that another replaces. Unless versions are numbered, the newest is first, as FHIR says."""
    versions = defaultdict(list)
    for number, item in enumerate(history, 1):
        if isinstance(held := item.get("resource"), dict) and "id" in held:
            version = str(meta.get("versionId")) if isinstance(meta := held.get("meta"), dict) else ""
            name = str(held.get("resourceType")), str(held["id"])
            versions[name].append((-float(version) if version.isdecimal() else 0, number))
    return {number for some in versions.values() for _, number in sorted(some)[1:]}
