"""Small TOML files that users write: tasks and mappings."""

from __future__ import annotations

import tomllib
import unicodedata
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from coverwatch.errors import CoverwatchError, explain

MAX_BYTES = 4 << 20

Document = TypeVar("Document", bound=BaseModel)


def read_toml(path: Path, kind: type[Document]) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise CoverwatchError(f"{path}: larger than {MAX_BYTES >> 20} MiB")
        text = unicodedata.normalize("NFC", content.decode("utf-8-sig"))
        return kind.model_validate(tomllib.loads(text))
    except OSError as error:
        raise CoverwatchError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise CoverwatchError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise CoverwatchError(f"{path}: not valid TOML: {error}") from error
    except RecursionError as error:
        raise CoverwatchError(f"{path}: nested too deeply") from error
    except ValidationError as error:
        raise CoverwatchError(f"{path}: {explain(error)}") from error
