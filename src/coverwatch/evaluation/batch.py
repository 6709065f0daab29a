"""Sets for a whole SCORES table, from fixed thresholds."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from coverwatch.conformal.batch import Calibrator, calibrate
from coverwatch.conformal.draws import draws_for_calibration, draws_for_hours
from coverwatch.conformal.scores import Score, ScoreName, as_distances
from coverwatch.conformal.sets import SetPredictor, Sets
from coverwatch.conformal.taxonomy import Taxonomy
from coverwatch.datasets.calibrating import labelled_rows
from coverwatch.datasets.scores import Scores
from coverwatch.errors import CoverwatchError
from coverwatch.model.external import OutputsModel
from coverwatch.model.storage import Calibration
from coverwatch.schema.arrays import Bools
from coverwatch.schema.tasks import Task


@dataclass(frozen=True, eq=False)
class Reference:
    """What the thresholds come from: a model's calibration data, or another table."""

    task: Task
    calibration: Calibration
    score: Score
    table: Scores | None = None

    @classmethod
    def of_model(cls, model: OutputsModel) -> Self:
        return cls(model.task, model.calibration, model.score)

    @classmethod
    def of_table(cls, table: Scores) -> Self:
        labelled_rows(table)
        calibration = Calibration(as_distances(table.outputs, table.kind), table.classes, table.stays)
        return cls(table.task, calibration, Score(), table)

    def stays_shared_with(self, table: Scores) -> int:
        if self.table is None:
            return 0
        ids = self.table.rows["stay_id"].unique()
        return len(set(ids.filter(~ids.str.starts_with("line-"))) & set(table.rows["stay_id"].unique()))

    def predict(
        self,
        table: Scores,
        taxonomy: Taxonomy | None,
        *,
        insist: bool = False,
        calibrator: Calibrator | None = None,
        score: ScoreName | None = None,
        by: str | None = None,
        **settings: Any,
    ) -> tuple[SetPredictor, Sets]:
        """With a model's own settings, these are the sets of a frozen replay.

        A taxonomy is passed over by the calibrators that have no use for it, unless the caller ``insist``s.
        """
        distances, classes, stays = self.calibration
        name = score or ("raps" if settings.get("tune") else self.score.name)
        own = self.score.model_copy(update={"name": name})
        predictor = calibrate(
            distances,
            pl.Series([*self.task.classes, None]).gather(classes),
            kind="distances",
            classes=self.task.classes,
            stays=stays,
            score=score if calibrator in ("top_k", "calibrated_top_k") else own,
            calibrator=calibrator,
            taxonomy=taxonomy if insist or calibrator in (None, "dgcp", "dgcp_paper") else None,
            by=_trait(self.table, by),
            draws=draws_for_calibration(len(classes)),
            **settings,
        )
        ids, hours = table.rows["stay_id"], table.rows["hour"]
        draws = draws_for_hours(ids.to_list(), hours) if predictor.score.needs_draws else None
        return predictor, predictor.predict(
            as_distances(table.outputs, table.kind), by=_trait(table, by), draws=draws
        )


def _trait(table: Scores | None, name: str | None) -> dict[str, pl.Series] | None:
    if table is None or name is None:
        return None
    if name not in table.traits:
        raise CoverwatchError(f"{table.name}: no column gives the {name} to calibrate by")
    return {name: table.traits[name]}


def write_sets(path: Path, table: Scores, sets: Sets) -> None:
    """In a CSV file a set is its classes joined by ``|``."""
    covered = pl.Series(sets.members[np.arange(len(sets)), table.classes])
    frame = table.rows.select("stay_id", "site", "hour").with_columns(
        prediction_set=named_sets(sets.members, sets.classes),
        set_size=sets.sizes,
        poor_fit=sets.poor_fit,
        guarantee=pl.Series(sets.guarantee.tolist()),
        label=table.labels,
        covered=covered.set(table.labels.is_null(), None),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".parquet":
        frame.write_parquet(path)
        return
    # A spreadsheet would run text that begins like a formula.
    inert = pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1")
    frame.with_columns(pl.col("prediction_set").list.join("|")).with_columns(inert).write_csv(path)


def named_sets(sets: Bools, classes: tuple[str, ...]) -> pl.Series:
    """Each row's classes as a list of names. Few sets are distinct, so each is spelt out once."""
    packed = np.ascontiguousarray(np.packbits(sets, axis=1))
    _, first, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    spelt = np.array(classes, object)
    names = [spelt[members].tolist() for members in sets[first]]
    return pl.Series(names, dtype=pl.List(pl.String)).gather(which)
