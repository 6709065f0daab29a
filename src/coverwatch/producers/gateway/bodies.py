"""The JSON documents in a request's body, within limits."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from coverwatch.producers.gateway.facts import Delivery, Place, Refusal, UnusableError

MAX_BODY_BYTES = 16 << 20
MAX_DOCUMENTS = 50_000
MAX_DEPTH = 64
MAX_ELEMENTS = 1_000_000
"""Objects, arrays and members. An empty object takes two bytes to send, and a hundred to hold."""

_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


def documents(body: bytes, delivery: Delivery) -> Iterator[tuple[Place, dict[str, Any]]]:
    """From one object, an array of them, or one on each line. Any of these may be gzipped."""
    body = _unpack(body).removeprefix(codecs.BOM_UTF8)
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnusableError(Refusal.MALFORMED, "JSON must be in UTF-8, not UTF-16")
    if sum(map(body.count, (b"{", b"[", b","))) > MAX_ELEMENTS:
        raise UnusableError(Refusal.TOO_LARGE, f"a request may have at most {MAX_ELEMENTS:,} JSON elements")
    items: list[Any]
    try:
        whole = _parse(body)
        part, items = ("item", whole) if isinstance(whole, list) else ("", [whole])
    except UnusableError:
        part, items = "line", body.rstrip().split(b"\n", MAX_DOCUMENTS)
        if len(items) < 2 or not any(map(_is_object, items[:10])):
            raise
    check_count(len(items))
    for number, item in enumerate(items, 1):
        if part == "line" and not item.strip():
            continue
        place, document = Place(part, number), None
        with delivery.reading(place):
            if not isinstance(parsed := _parse(item) if part == "line" else item, dict):
                raise UnusableError(Refusal.MALFORMED, "expected a JSON object")
            document = parsed
        if document is not None:
            yield place, document


def check_count(count: int) -> None:
    if count > MAX_DOCUMENTS:
        raise UnusableError(Refusal.TOO_LARGE, f"a request may hold at most {MAX_DOCUMENTS:,} items")


def _is_object(line: bytes) -> bool:
    """An indented one belongs to a larger document."""
    return line.startswith(b"{") and line.rstrip().endswith(b"}")


def _unpack(body: bytes) -> bytes:
    if body.startswith(b"\x1f\x8b"):
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise UnusableError(Refusal.MALFORMED, "the body is damaged gzip") from None
    if len(body) > MAX_BODY_BYTES:
        raise UnusableError(Refusal.TOO_LARGE, f"unpacked, a body may have at most {MAX_BODY_BYTES:,} bytes")
    return body


def _parse(text: bytes) -> Any:
    try:
        document = msgspec.json.decode(text)
        shallow = text.count(b"{") + text.count(b"[") <= MAX_DEPTH or _depth(text) <= MAX_DEPTH
    except msgspec.DecodeError as error:
        raise UnusableError(Refusal.MALFORMED, str(error)) from None
    except UnicodeError:
        raise UnusableError(Refusal.MALFORMED, "JSON must be in UTF-8") from None
    except RecursionError:
        shallow = False
    if not shallow:
        raise UnusableError(Refusal.TOO_LARGE, f"JSON may be nested at most {MAX_DEPTH} deep")
    return document


def _depth(valid: bytes) -> int:
    steps = _STRING.sub(b"", valid).translate(_STEPS, _NOT_BRACKETS)
    return int(np.frombuffer(steps, np.int8).cumsum().max(initial=0))
