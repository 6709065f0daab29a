"""The engine against a simple reference, on messages that are repeated, reordered, late and corrected."""

from statistics import median
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coverwatch import Admission, Discharge, Label, Monitor, Observation
from coverwatch.conformal.rolling import RollingCalibrator
from coverwatch.model.outputs import OutputsModel
from coverwatch.model.storage import Calibration
from coverwatch.schema.tasks import Task
from coverwatch.schema.times import DAY, HOUR, MINUTE
from coverwatch.simulation.timeline import START
from coverwatch.state.memory import MemoryStore
from coverwatch.streaming import embedded
from coverwatch.streaming.site import Site
from coverwatch.streaming.snapshots import Snapshots
from tests.streaming.forgetful import ForgetfulStore
from tests.streaming.reference import Reference, lac_set, split_threshold

ALPHA, WINDOW, STAYS = 0.2, (-2, 1), "ab"
TASK = Task(name="toy", classes=("well", "ill"), negative="well", onset_window=WINDOW)
RISKS = {"well": np.linspace(0.01, 0.41, 20), "ill": np.linspace(0.21, 0.91, 20)}
"""The synthetic calibration stays' probabilities of ``ill``, by true class."""

stay, hour, minute = (
    st.sampled_from(STAYS),
    st.sampled_from([0, 1, 2, 3, 7, 8, 14]),
    st.sampled_from([0, 20, 40]),
)
outputs = st.sampled_from([0.05, 0.25, 0.34, 0.6, 0.95]).map(lambda p: {"well": 1 - p, "ill": p})
variable = st.sampled_from(["heart_rate", "mean_bp"])
vitals = st.dictionaries(variable, st.sampled_from([60, 80, 130]), min_size=1)
discharges = st.tuples(st.just("discharge"), stay)
labels = st.tuples(
    st.just("label"), stay, st.integers(0, 2), st.sampled_from(TASK.classes), st.integers(-2, 17)
)
withdrawals = st.tuples(st.just("withdrawal"), stay, hour, minute, variable)
stores = st.sampled_from([MemoryStore, ForgetfulStore])


def readings(values):
    return st.lists(st.tuples(st.just("reading"), stay, hour, minute, values), min_size=6, max_size=20)


@st.composite
def batches(draw, *kinds):
    sent = [message for kind in kinds for message in draw(kind)]
    sent = draw(st.permutations(sent + draw(st.lists(st.sampled_from(sent), max_size=8))))
    size = draw(st.sampled_from([1, 3, 50]))
    return [sent[start : start + size] for start in range(0, len(sent), size)]


def to_message(message, content):
    match message:
        case "reading", id_, hour, minute, values:
            return Observation(stay_id=id_, time=START + hour * HOUR + minute * MINUTE, **{content: values})
        case "withdrawal", id_, hour, minute, name:
            return Observation(stay_id=id_, time=START + hour * HOUR + minute * MINUTE, withdrawn=[name])
        case "discharge", id_:
            return Discharge(stay_id=id_, time=START + 15 * HOUR)
        case "label", id_, time, name, onset:
            return Label(stay_id=id_, time=START + time, label=name, onset_hour=onset)


class Run:
    def __init__(self, model, store, **policy):
        self.now, self.predictions, self.store = START + DAY, {}, store()
        with patch.object(embedded, "MemoryStore", lambda: self.store):
            self.monitor = Monitor(model, clock=lambda: self.now, refresh="off", **policy)
        self.monitor.process([Admission(stay_id=id_, time=START) for id_ in STAYS])

    def send(self, batch, content):
        result = self.monitor.process([to_message(message, content) for message in batch])
        assert result.rejected == []
        for prediction in result.predictions:
            assert self.predictions.setdefault(prediction.id, prediction) is prediction, "issued twice"


@pytest.fixture(scope="module")
def by_outputs():
    risks = np.concatenate(list(RISKS.values()))
    distances = -np.log(np.column_stack([1 - risks, risks]))
    calibration = Calibration(distances, np.repeat([0, 1], 20), np.arange(40))
    return OutputsModel(TASK, "probabilities", calibration, synthetic=True)


@pytest.mark.parametrize("frozen", [True, False])
@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    batches(readings(outputs), st.lists(discharges, max_size=2), st.lists(labels, min_size=1, max_size=5)),
    stores,
)
def test_sets_and_counts_are_the_references(by_outputs, frozen, stream, store):
    """The reference cannot know an adapted threshold. It checks the window and the misses that make one."""
    thresholds = {
        "well": split_threshold(RISKS["well"], ALPHA),
        "ill": split_threshold(1 - RISKS["ill"], ALPHA),
    }
    reference = Reference(lambda values: values[-1], lambda values: (lac_set(values, thresholds), values))
    run = Run(by_outputs, store, alpha=ALPHA, score="lac", frozen=frozen, subgroups="hours")
    for batch in stream:
        if published := Snapshots(run.store).thresholds.peek(["default"]):
            thresholds.update(zip(TASK.classes, published["default"].values[""], strict=True))
        run.send(batch, "outputs")
        for message in batch:
            reference.take(message)
    run.now += DAY
    run.send([], "outputs")

    expected = {id_: names for id_, (names, _) in reference.predictions().items()}
    assert {id_: each.prediction_set for id_, each in run.predictions.items()} == expected
    status, judged = run.monitor.status(), list(reference.judged("well", WINDOW))
    assert status.labelled_stays == len({id_ for id_, *_ in judged})
    windows = run.store.table("site", Site.load).peek(["default"])["default"].all(RollingCalibrator)
    for name, figures in status.classes.items():
        hours = [
            (id_, name in names, 1 - values[name]) for id_, true, (names, values) in judged if true == name
        ]
        covered = sum(hit for _, hit, _ in hours)
        assert (figures.stays, figures.hours) == (len({id_ for id_, *_ in hours}), len(hours))
        assert figures.coverage == (pytest.approx(covered / len(hours)) if hours else None)
        assert sum(each.hours for each in figures.subgroups.values()) == len(hours)
        if not frozen:
            window = windows[f"class|{name}"]
            own = b"".join(scores for id_, scores in window.window.items() if "@" in id_)
            assert sorted(np.frombuffer(own, np.float32)) == pytest.approx(
                sorted(h[2] for h in hours), abs=1e-6
            )
            assert window.credit == pytest.approx(ALPHA * len(hours) - (len(hours) - covered), abs=1e-9)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(batches(readings(vitals), st.lists(withdrawals, min_size=4, max_size=12)), stores)
def test_readings_merge_as_in_the_reference_and_the_model_sees_the_result(model, stream, store):
    reference, run = Reference(median, dict), Run(model, store, frozen=True)
    for batch in stream:
        run.send(batch, "values")
        for message in batch:
            reference.take(message)

    assert run.predictions.keys() == reference.predictions().keys()
    for id_, stay in reference.stays.items():
        if stay.values:
            assert {each.hour: each.values for each in run.monitor.views.stay(id_).hours} == stay.values
            tidy = [
                ("reading", f"tidy-{id_}", hour, 0, values) for hour, values in sorted(stay.values.items())
            ]
            run.monitor.admit(f"tidy-{id_}", START)
            run.send(
                [*tidy, *(("reading", each, 15, 0, {"spo2": 95}) for each in (id_, f"tidy-{id_}"))], "values"
            )
            messy, clean = (run.predictions[f"{each}/15/0"].probabilities for each in (id_, f"tidy-{id_}"))
            assert messy == pytest.approx(clean, abs=1e-5)
