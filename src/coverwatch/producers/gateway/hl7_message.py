"""An HL7 v2 message's segments and times, and the acknowledgement that it asks for."""

from __future__ import annotations

import codecs
import re
import secrets
from collections import Counter
from datetime import datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import hl7

from coverwatch.producers.gateway.facts import Delivery, Place, Refusal, UnusableError, check_time
from coverwatch.schema.times import MINUTE, to_datetime

MAX_MESSAGE_BYTES = 4 << 20
MAX_DELIMITERS = 50_000
"""In the segments that are read. Parsing costs by the delimiter, so an embedded report is cheap."""

_READ = ("MSH", "EVN", "PID", "MRG", "PV1", "OBR", "OBX", "SPM")
_HEADER = re.compile(r"MSH([!-/:-@\[-`{-~])([!-/:-@\[-`{-~]{4})#?\1")
_LINE = re.compile(r"[^\x00-\x20\xa0\ufeff][^\r\n\x0b\x1c]*")
_TIME = re.compile(r"(\d{10}(?:\d\d){0,2})(?:\.\d+)?(Z|[+-](?:[01]\d|2[0-3]):?[0-5]\d)?", re.ASCII)
_ESCAPES = {ord(mark): f"\\{letter}\\" for mark, letter in zip("|^~\\&", "FSRET", strict=True)}
_CLOCKS_DIFFER = 10 * MINUTE
_NOT_FOR_CONTENT = (Refusal.UNSUPPORTED, Refusal.BUSY, Refusal.UNAVAILABLE)
_ERRORS = {
    Refusal.MALFORMED: "102^Data type error",
    Refusal.TIME: "102^Data type error",
    Refusal.UNIT: "103^Table value not found",
    Refusal.UNSUPPORTED: "200^Unsupported message type",
    Refusal.IDENTITY: "204^Unknown key identifier",
}


class Segment:
    def __init__(self, parsed: Any = (), place: Place | None = None, delimiters: str = "|^~\\&") -> None:
        self._parsed, self._delimiters = parsed, delimiters
        self.place = place or Place()

    def __call__(self, field: int, component: int = 1, sub: int = 1, repeat: int = 1) -> str:
        """The text at this position, which is empty if the message has none or says null."""
        node = self._parsed
        for index in (field, repeat - 1, component - 1, sub - 1):
            if isinstance(node, str):
                node = "" if index else node
            else:
                node = list.__getitem__(node, index) if index < len(node) else ""
        return "" if node == '""' else self._unescape(node.strip())

    def code(self, field: int, component: int = 1, repeat: int = 1) -> str:
        """A value from one of HL7's tables, in upper case as they are there."""
        return self(field, component, repeat=repeat).upper()

    def repeats(self, field: int) -> range:
        return range(1, len(self._parsed[field]) + 1 if field < len(self._parsed) else 1)

    def _unescape(self, text: str) -> str:
        """Delimiters only. The library's own logs patient data, and repeats text as often as told."""
        escape = self._delimiters[3]
        if escape not in text:
            return text
        pattern = f"{re.escape(escape)}([FSRET]){re.escape(escape)}"
        return re.sub(pattern, lambda match: self._delimiters["FSRET".index(match[1])], text)


def decode(block: bytes) -> tuple[str, str]:
    """The text and its encoding. Numbers and codes are ASCII in either."""
    try:
        return block.removeprefix(codecs.BOM_UTF8).decode().strip(), "utf-8"
    except UnicodeDecodeError:
        return block.decode("latin-1").strip(), "latin-1"


def parse(text: str) -> list[Segment]:
    """The segments that are read, the MSH first."""
    header = _HEADER.match(text)
    if not header or len(set(delimiters := header[1] + header[2])) < 5:
        raise UnusableError(Refusal.MALFORMED, "a message must begin with MSH and five different delimiters")
    # A PID that was missed, for its indent or its case, would leave its results with the patient before it.
    lines = (match[0] for match in _LINE.finditer(text))
    wanted = "\r".join(
        name + header[1] + line[4:]
        for line in lines
        if (name := line[:3].upper()) in _READ and line[3:4] in (header[1], "")
    )
    if sum(map(wanted.count, delimiters)) > MAX_DELIMITERS:
        raise UnusableError(Refusal.TOO_LARGE, f"a message may have at most {MAX_DELIMITERS:,} delimiters")
    if "\rMSH" in wanted:
        raise UnusableError(Refusal.MALFORMED, "a frame must hold one message")
    seen: Counter[str] = Counter()
    segments = []
    for parsed in hl7.parse(wanted):
        seen[name := parsed[0][0]] += 1
        segments.append(Segment(parsed, Place(name, seen[name]), delimiters))
    return segments


def header_of(text: str) -> Segment:
    """As much of the MSH as can be read, to answer a message that cannot."""
    try:
        return parse(re.split("[\r\n]", text[:4096])[0])[0]
    except UnusableError:
        return Segment()


class Clock:
    """Reads one message's times. One without an offset is in the sender's zone."""

    def __init__(self, header: Segment, zone: ZoneInfo | None, now: int) -> None:
        self._zone: tzinfo | None = zone
        self._now = self._sent = now
        try:
            sent = self._parse(header(7))
            if sent.tzinfo:
                self._sent = int(sent.timestamp())
                # The standard makes MSH-7's offset the default. A zone that agrees with it knows more.
                if not zone or sent.astimezone(zone).utcoffset() != sent.utcoffset():
                    self._zone = sent.tzinfo
        except (UnusableError, OverflowError):
            pass

    def __call__(self, text: str) -> int:
        time = self._parse(text)
        if time.tzinfo:
            return check_time(time.timestamp(), self._now)
        if self._zone is None:
            raise UnusableError(Refusal.TIME, "the time has no offset; start the gateway with --timezone")
        first, second = (time.replace(tzinfo=self._zone, fold=fold).timestamp() for fold in (0, 1))
        # When clocks go back, an hour comes twice. It is the second time round only if that has come.
        return check_time(second if first < second <= self._sent + _CLOCKS_DIFFER else first, self._now)

    @staticmethod
    def _parse(text: str) -> datetime:
        if match := _TIME.fullmatch(text):
            digits = match[1].ljust(14, "0")
            try:
                return datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}{match[2] or ''}")
            except ValueError:
                pass
        raise UnusableError(Refusal.TIME, "expected a date and a time of day: YYYYMMDDHH[MM[SS]][+ZZZZ]")


def acknowledge(header: Segment, delivery: Delivery, now: int) -> str | None:
    """One reply, in the mode that MSH-15 and MSH-16 choose, or none if they ask for none."""
    refusals = delivery.refusals
    whole = refusals[0].reason if refusals and not refusals[0].place.part else None
    wanted = ("AL", "ER" if refusals else "SU")
    if header.code(9) == "ACK":
        return None
    if header.code(15) in wanted:
        code = "CA" if not refusals else "CR" if whole is Refusal.UNSUPPORTED else "CE"
    elif header.code(16) in wanted or not {header.code(15), header.code(16)} & {"NE", "ER", "SU"}:
        code = "AA" if not refusals else "AR" if whole in _NOT_FOR_CONTENT else "AE"
    else:
        return None

    def echo(field: int) -> str:
        return "^".join(_escape(header(field, component)) for component in (1, 2, 3)).rstrip("^")

    time = f"{to_datetime(now):%Y%m%d%H%M%S%z}"
    kind = f"ACK^{_escape(header(9, 2))}^ACK"
    fields = echo(5) or "Coverwatch", echo(6), echo(3), echo(4), time, "", kind, secrets.token_hex(8)
    text = str(refusals[0]) if refusals else delivery.summary()
    lines = [
        "|".join(("MSH", "^~\\&", *fields, echo(11) or "P", echo(12) or "2.5")),
        f"MSA|{code}|{echo(10)}|{_escape(text[:80])}",
    ]
    for (part, number), reason, detail in refusals[:20]:
        error = _ERRORS.get(Refusal(reason), "207^Application internal error")
        lines.append(f"ERR||{part and f'{part}^{number}'}|{error}^HL70357|E||||{_escape(detail)}")
    return "\r".join(lines) + "\r"


def _escape(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:250]).translate(_ESCAPES)
