"""The points of the SOFA score (Vincent et al. 1996) that each reading earns."""

from __future__ import annotations

import polars as pl

from coverwatch.schema.times import DAY, HOUR

ORGANS = {
    "respiration": "PaO2 in lab",
    "coagulation": "platelets in lab",
    "liver": "bilirubin in lab",
    "circulation": "blood pressure, or vasopressors in infusionDrug",
    "brain": "the Glasgow coma score in nurseCharting",
    "kidney": "creatinine in lab, or urine in intakeOutput",
}
"""With what each is scored from."""

_ROOM_AIR = 0.21
_FIO2_HOLDS = 2 * HOUR
_PEEP_HOLDS = 12 * HOUR
_VALUE = pl.col("value")


def _below(*limits: float, value: pl.Expr = _VALUE) -> pl.Expr:
    return pl.sum_horizontal(value < limit for limit in limits)


def _from(*limits: float) -> pl.Expr:
    return pl.sum_horizontal(limit <= _VALUE for limit in limits)


def points(readings: pl.DataFrame) -> pl.DataFrame:
    """``stay``, ``hour``, ``organ`` (its place in ``ORGANS``) and the worst ``points`` of that hour.

    Readings count from when they were measured: a label looks back, and no model sees this.
    """

    def of(variable: str) -> pl.DataFrame:
        return readings.filter(pl.col("variable") == variable).select("stay", "taken", "value")

    scored = [
        ("respiration", *_respiration(of("pao2"), of("fio2"), of("peep"))),
        ("coagulation", of("platelets"), _below(150, 100, 50, 20)),
        ("liver", of("bilirubin_total"), _from(1.2, 2, 6, 12)),
        ("circulation", of("mean_bp"), _below(70)),
        ("circulation", of("pressor_points"), _VALUE),
        ("brain", of("gcs"), _below(15, 13, 10, 6)),
        ("kidney", of("creatinine"), _from(1.2, 2, 3.5, 5)),
        ("kidney", _daily(of("urine")), 3 * _below(500) + _below(200)),
    ]
    every = pl.concat(
        rows.select(
            "stay", hour=pl.col("taken") // HOUR, organ=list(ORGANS).index(organ), points=score.cast(pl.Int8)
        )
        for organ, rows, score in scored
    )
    return every.group_by("stay", "hour", "organ").max()


def _respiration(pao2: pl.DataFrame, fio2: pl.DataFrame, peep: pl.DataFrame) -> tuple[pl.DataFrame, pl.Expr]:
    """Three and four points need respiratory support, which a recent PEEP stands for."""
    gases = pao2.sort("taken")
    for name, settings, holds in ("fio2", fio2, _FIO2_HOLDS), ("peep", peep, _PEEP_HOLDS):
        latest = settings.sort("taken", "value").rename({"value": name})
        gases = gases.join_asof(latest, on="taken", by="stay", tolerance=holds, check_sortedness=False)
    ratio = _VALUE / pl.col("fio2").fill_null(_ROOM_AIR)
    return gases, _below(400, 300, value=ratio) + _below(200, 100, value=ratio) * pl.col("peep").is_not_null()


def _daily(urine: pl.DataFrame) -> pl.DataFrame:
    """The volume of the past 24 hours, once it has been charted for that long."""
    urine = urine.sort("stay", "taken")
    urine = (
        urine.with_columns(_VALUE.rolling_sum_by("taken", f"{DAY}i").over("stay")) if len(urine) else urine
    )
    return urine.filter(pl.col("taken") >= pl.col("taken").min().over("stay") + DAY)
