"""Taxonomies: the groups of each class, narrowest first."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from coverwatch.errors import CoverwatchError

Taxonomy = Mapping[Any, Any] | Callable[[str], Any] | Literal["icd10"]
"""Gives a class's group, its groups from the narrowest to the widest, or ``None``."""

MAX_DEPTH = 32

# Each chapter by its first category. These are the same in the WHO's edition and in ICD-10-CM.
_CHAPTERS = {
    "A00": "infectious diseases",
    "C00": "neoplasms",
    "D50": "blood and immunity",
    "E00": "endocrine and metabolic",
    "F00": "mental and behavioural",
    "G00": "nervous system",
    "H00": "eye",
    "H60": "ear",
    "I00": "circulatory system",
    "J00": "respiratory system",
    "K00": "digestive system",
    "L00": "skin",
    "M00": "musculoskeletal system",
    "N00": "genitourinary system",
    "O00": "pregnancy and childbirth",
    "P00": "perinatal period",
    "Q00": "congenital conditions",
    "R00": "symptoms and findings",
    "S00": "injury and poisoning",
    "U00": "special purposes",
    "V00": "external causes",
    "Z00": "contact with health services",
}
_STARTS = list(_CHAPTERS)
_CODE = re.compile(r"([A-Z]\d[0-9A-Z])(\.?[0-9A-Z]{1,4})?(?![0-9A-Z])")


def icd10(name: str) -> tuple[str, ...]:
    """The category and the chapter of a class whose name begins with an ICD-10 code.

    >>> icd10("I21.4"), icd10("d3a"), icd10("other")
    (('I21', 'circulatory system'), ('neoplasms',), ())
    """
    if not (code := _CODE.match(name.strip().upper())):
        return ()
    chapter = _CHAPTERS[_STARTS[bisect_right(_STARTS, code[1]) - 1]]
    return (code[1], chapter) if code[2] else (chapter,)


def groups_of(classes: Sequence[str], taxonomy: Taxonomy) -> dict[str, tuple[str, ...]]:
    """The groups of each class that has any. What a table says of other classes is left out.

    >>> groups_of(["a", "b", "c"], {"A": "vowel", "b": ["stop", "consonant"], "z": "consonant"})
    {'a': ('vowel',), 'b': ('stop', 'consonant')}
    """
    if isinstance(taxonomy, Mapping):
        table = {str(name).strip().casefold(): groups for name, groups in taxonomy.items()}
        given = [table.get(name.casefold()) for name in classes]
    elif callable(taxonomy):
        given = [taxonomy(name) for name in classes]
    elif isinstance(taxonomy, str) and is_icd10(taxonomy):
        given = [icd10(name) for name in classes]
    else:
        raise CoverwatchError("a taxonomy is a mapping from class to groups, a function, or 'icd10'")
    found = {name: groups for name, groups in zip(classes, map(_names, given), strict=True) if groups}
    if not found:
        raise CoverwatchError(f"the taxonomy has a group for none of the classes, such as {classes[0]!r}")
    if max(map(len, found.values())) > MAX_DEPTH:
        raise CoverwatchError(f"a taxonomy may be at most {MAX_DEPTH} groups deep")
    return found


def is_icd10(name: str) -> bool:
    return name.strip().casefold() in ("icd10", "icd-10")


def _names(groups: Any) -> tuple[str, ...]:
    several = isinstance(groups, Iterable) and not isinstance(groups, str)
    present = (group for group in (groups if several else [groups]) if group is not None and group == group)
    return tuple(name for group in present if (name := str(group).strip()))
