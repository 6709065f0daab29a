"""Documents that are small enough to be written whole."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

import msgspec

from coverwatch.state.contract import Listing


class Packed(msgspec.Struct):
    """A document with one field, which holds the struct as MessagePack."""

    @property
    def listing(self) -> Listing | None:
        return None

    def dump(self) -> Mapping[str, bytes | None]:
        return {"value": msgspec.msgpack.encode(self)}

    @classmethod
    def load(cls, _id: str, fields: Mapping[str, bytes]) -> Self:
        return msgspec.msgpack.decode(fields["value"], type=cls)
