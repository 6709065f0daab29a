"""``ClassifierMonitor``: a ``Monitor`` around a scikit-learn, torch or river classifier."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from coverwatch.conformal.columns import class_codes, stay_codes, task_of
from coverwatch.conformal.examples import Examples
from coverwatch.conformal.outputs import checked
from coverwatch.conformal.scores import OutputKind, Score
from coverwatch.conformal.taxonomy import Taxonomy, groups_of
from coverwatch.errors import CoverwatchError
from coverwatch.model.external import OutputsModel
from coverwatch.schema.messages import Alert, Prediction
from coverwatch.schema.tasks import UNJUDGED, Task
from coverwatch.streaming.monitor import Monitor, Time


class ClassifierMonitor(Monitor):
    """Calibrates a trained classifier on ``features`` and ``labels`` that it was not trained on.

    ``stays`` names the stay of each row, and without it each row is a stay. ``classes`` is names or a whole
    ``Task``. They are matched to the classifier's own if they are the same, and else go with the outputs in
    order. A torch module is taken to give logits unless ``kind`` says otherwise.

    >>> from sklearn.linear_model import LogisticRegression
    >>> x = np.random.default_rng(0).normal(size=(400, 1))
    >>> y = np.where(x[:, 0] > 0, "died", "survived")
    >>> monitor = ClassifierMonitor(LogisticRegression().fit(x[:200], y[:200]), x[200:], y[200:])
    >>> monitor.observe("stay-1", [2.5]).prediction_set
    ['died']
    """

    def __init__(
        self,
        classifier: Any,
        features: Any,
        labels: ArrayLike,
        *,
        stays: ArrayLike | None = None,
        classes: Iterable[Any] | Task | None = None,
        taxonomy: Taxonomy | None = None,
        kind: OutputKind | None = None,
        **settings: Any,
    ) -> None:
        self._run, own_classes, own_kind = _adapt(classifier, features, labels)
        self._kind = kind or own_kind
        outputs = checked(self._run(features), self._kind)
        given = own_classes if classes is None else classes
        task = classes if isinstance(classes, Task) else task_of(given, outputs.shape[1])
        if len(task.classes) != outputs.shape[1]:
            raise CoverwatchError(f"the task has {len(task.classes)} classes for {outputs.shape[1]} outputs")
        if taxonomy is not None:
            task = task.model_copy(update={"taxonomy": groups_of(task.classes, taxonomy)})
        self._order = _match(own_classes or (), task) or list(range(len(task.classes)))
        outputs = outputs[:, self._order]
        # A label may be spelt as the classifier knows it, whatever the classes are called here.
        in_order = [own_classes[column] for column in self._order] if own_classes else []
        self._names = dict(zip(in_order, task.classes, strict=False))
        named = [self._names.get(label, label) for label in np.asarray(labels, object).tolist()]
        codes = class_codes(named, len(outputs), task)
        # Rounded as the engine rounds what it is sent, so that ties fall the same way.
        examples = Examples(
            self._kind, outputs.astype(np.float32), codes, stay_codes(stays, len(codes)), None
        )
        model = OutputsModel.calibrated(
            task, examples.take(codes != UNJUDGED), Score(), np.random.default_rng(0)
        )
        super().__init__(model, **settings)

    def observe(
        self, stay_id: str | int, values: Any = None, time: Time = None, **more: Any
    ) -> Prediction | None:
        """``values`` are one row of features, as the classifier takes it."""
        if values is not None:
            row = checked(self._run([values]), self._kind)[0, self._order]
            more["outputs"] = dict(zip(self.model.task.classes, row.tolist(), strict=True))
        return super().observe(stay_id, None, time, **more)

    def label(self, stay_id: str | int, label: Any, time: Time = None, **more: Any) -> list[Alert]:
        task = self.model.task
        (k,) = class_codes([self._names.get(label, label)], 1, task)
        if k == UNJUDGED:
            raise CoverwatchError("the label is missing")
        return super().label(stay_id, task.classes[k], time, **more)


def _match(own_classes: Sequence[Any], task: Task) -> list[int] | None:
    """The output of each class, if the classifier has the same names. It may sort them otherwise."""
    columns = {
        own.strip().casefold(): column for column, own in enumerate(own_classes) if isinstance(own, str)
    }
    found = [columns.get(name.casefold()) for name in task.classes]
    if None not in found:
        return [column for column in found if column is not None]
    for k, column in enumerate(found):
        if column not in (None, k):
            raise CoverwatchError(
                f"{task.classes[k]!r} is output {column} of the classifier and class {k} here; "
                "give the classes in its order, or all under its names"
            )
    return None


Adapter = tuple[Callable[[Any], ArrayLike], Sequence[Any] | None, OutputKind]


def _adapt(classifier: Any, features: Any, labels: ArrayLike) -> Adapter:
    """How to get outputs for rows of features, the classifier's own names for them, and their kind."""
    if hasattr(classifier, "predict_proba_one"):
        return _from_river(classifier, features, labels)
    if hasattr(classifier, "predict_proba"):
        return _from_sklearn(classifier, features)
    if isinstance(classifier, torch.nn.Module):
        return _from_torch(classifier)
    raise CoverwatchError("a classifier needs predict_proba or predict_proba_one, or to be a torch module")


def _from_river(classifier: Any, features: Any, labels: ArrayLike) -> Adapter:
    seen = {name for row in features for name in classifier.predict_proba_one(row)}
    classes = sorted(seen | set(np.asarray(labels, object).tolist()) - {None}, key=str)

    def run(rows: Any) -> ArrayLike:
        return [[each.get(name, 0.0) for name in classes] for each in map(classifier.predict_proba_one, rows)]

    return run, classes, "probabilities"


def _from_sklearn(classifier: Any, features: Any) -> Adapter:
    if not hasattr(classifier, "classes_"):
        raise CoverwatchError("the classifier has not been fitted")
    columns = list(getattr(features, "columns", ()))
    table = type(features)

    def run(rows: Any) -> ArrayLike:
        if columns and isinstance(rows, list):  # It was given a data frame, so it expects one.
            row = rows[0] if hasattr(rows[0], "keys") else None
            cells = [row[name] for name in columns] if row is not None else rows[0]
            rows = table({name: [cell] for name, cell in zip(columns, cells, strict=True)})
        return np.asarray(classifier.predict_proba(rows))

    return run, np.asarray(classifier.classes_).tolist(), "probabilities"


def _from_torch(module: torch.nn.Module) -> Adapter:
    like = next(module.parameters(), torch.zeros(0))

    @torch.no_grad()
    def run(rows: Any) -> ArrayLike:
        batch = torch.stack([torch.as_tensor(row) for row in rows]) if isinstance(rows, list) else rows
        batch = torch.as_tensor(batch, device=like.device)
        modes = {part: part.training for part in module.modules()}  # Some may be frozen while others train.
        try:
            outputs = module.eval()(batch.to(like.dtype) if batch.is_floating_point() else batch)
        finally:
            for part, training in modes.items():
                part.training = training
        matrix = outputs.float().cpu().numpy().reshape(len(batch), -1)
        # A lone logit is for the second of two classes.
        return matrix if matrix.shape[1] > 1 else np.hstack([np.zeros_like(matrix), matrix])

    return run, None, "logits"
