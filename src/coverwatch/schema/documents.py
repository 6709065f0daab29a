"""Small TOML files that users write: settings, tasks, mappings and the like."""

from __future__ import annotations

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from coverwatch.errors import CoverwatchError, explain

MAX_BYTES = 4 << 20

_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){64}""")
"""The time to parse a dotted key grows with the square of its parts."""

Document = TypeVar("Document", bound=BaseModel)


def read_toml(path: Path, kind: type[Document]) -> Document:
    try:
        return kind.model_validate(load_toml(path, names=True))
    except ValidationError as error:
        raise CoverwatchError(f"{path}: {explain(error)}") from error


def load_toml(path: Path, names: bool = False) -> dict[str, Any]:
    """``names`` gives accented letters one spelling, which must not be done to a password."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise CoverwatchError(f"{path}: larger than {MAX_BYTES >> 20} MiB")
        text = content.decode("utf-8-sig")
        if _DEEP_KEY.search(text):
            raise CoverwatchError(f"{path}: nested too deeply")
        return tomllib.loads(unicodedata.normalize("NFC", text) if names else text)
    except OSError as error:
        raise CoverwatchError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise CoverwatchError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise CoverwatchError(f"{path}: not valid TOML: {error}") from error
    except RecursionError as error:
        raise CoverwatchError(f"{path}: nested too deeply") from error
