"""Sepsis as diagnosis codes record it. A code says that a stay had sepsis, never when it began."""

from __future__ import annotations

import polars as pl

from coverwatch.datasets.labels import Labels, binary
from coverwatch.schema.tasks import CODED_SEPSIS

_SEPSIS = r"(?i)(?:^|[\s,])(?:038|995\.?9[12]|785\.?52|A4[01]|R65\.?2)"
"""Septicaemia, sepsis, severe sepsis and septic shock, in ICD-9 and ICD-10, with or without the dot."""


def coded_sepsis(ids: pl.Series, codes: pl.Series) -> Labels:
    """From a row for each diagnosis, whose cell may hold several codes. A stay without a row has no label."""
    rows = pl.DataFrame({"stay_id": ids, "septic": codes.str.contains(_SEPSIS)})
    stays = rows.group_by("stay_id").agg(pl.col("septic").any())
    return binary(CODED_SEPSIS, stays["stay_id"], stays["septic"])
