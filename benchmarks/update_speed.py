"""The cost of a labelled stay: new thresholds and an alert test, here and with MAPIE and crepes.

All three take the same stays of hospital B's scores, 10 at a time, with a window of 300 stays a class.
Neither peer can update its calibration or its test in place, so each is given the window, and the test's
history, again.

COVERWATCH_DATA=... OMP_NUM_THREADS=1 python -m benchmarks.update_speed
"""

import time
import warnings
from collections import deque

import numpy as np
from crepes import ConformalClassifier
from crepes.martingales import SimpleJumper
from mapie.classification import SplitConformalClassifier
from mapie.exchangeability_testing import RiskMonitoring
from sklearn.dummy import DummyClassifier

from benchmarks.alert_streams import record
from benchmarks.sepsis_scores import calibrated_on_a, scores
from coverwatch.conformal.examples import Examples
from coverwatch.conformal.scores import Score
from coverwatch.model.external import OutputsModel
from coverwatch.schema.tasks import Task
from coverwatch.state.memory import MemoryStore
from coverwatch.streaming.baseline import Baseline
from coverwatch.streaming.notes import Counts, Outcome, Verdict
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.sites import SiteEngine

BATCH = 10


def ours(model):
    engine = SiteEngine(model, Policy(), MemoryStore())
    return lambda batch: engine.step(batch, batch[-1].time) + engine.tick(batch[-1].time)


class Peer:
    def __init__(self, model):
        self.windows = [deque(stays, 300) for stays in Baseline(model, Policy()).windows.values()]

    def __call__(self, batch):
        for k, window in enumerate(self.windows):
            if new := [each for outcome in batch for each in outcome.verdicts if each.counts.k == k]:
                window.extend(each.scores for each in new)
                self.update(k, np.exp(-np.frombuffer(b"".join(window), np.float32).astype(float)), new)


class Crepes(Peer):
    def __init__(self, model):
        super().__init__(model)
        self.history = [[], []]

    def update(self, k, probabilities, new):
        means = np.array([[1 - np.exp(-np.frombuffer(each.scores, np.float32)).mean()] for each in new])
        self.history[k] += ConformalClassifier().fit(1 - probabilities).predict_p(means)[:, 0].tolist()
        SimpleJumper().apply(np.array(self.history[k]))


class Echo(DummyClassifier):
    def predict_proba(self, probabilities):
        return probabilities

    def predict(self, probabilities):
        return probabilities.argmax(axis=1)


class Mapie(Peer):
    def __init__(self, model):
        super().__init__(model)
        self.model = Echo().fit(np.eye(2), [0, 1])
        self.monitors = [RiskMonitoring("accuracy", threshold=0.12, warn=False) for _ in self.windows]

    def update(self, k, probabilities, new):
        # MAPIE has no threshold for each class, so each class gets a predictor, with one row of the other.
        known, labels = np.c_[probabilities, 1 - probabilities], np.arange(len(probabilities)) == 0
        SplitConformalClassifier(self.model).conformalize(known, labels.astype(int)).predict_set(known[:1])
        missed = np.array([2 * each.counts.misses >= each.counts.hours for each in new], int)
        self.monitors[k].update(np.zeros_like(missed), missed)


def cost(update, outcomes):
    """Microseconds a stay."""
    began = time.process_time()
    for start in range(0, len(outcomes), BATCH):
        update(outcomes[start : start + BATCH])
    return (time.process_time() - began) / len(outcomes) * 1e6


def many_classes(classes, stays):
    """Synthetic: a long-tailed task in 20 groups, and outcomes of 24 hours each."""
    rng, names = np.random.default_rng(0), [f"c{k}" for k in range(classes)]
    task = Task(name="synthetic", classes=names, taxonomy={n: (f"g{k % 20}",) for k, n in enumerate(names)})
    shares = 1 / np.arange(1, classes + 1)
    drawn = rng.choice(classes, 2_000 + stays, p=shares / shares.sum())
    examples = Examples("logits", rng.normal(size=(2_000, classes)), drawn[:2_000], np.arange(2_000), None)
    outcomes = [
        Outcome(
            site="site",
            stay=str(i),
            revision=1,
            time=i * 360,
            began=i * 360,
            ended=i * 360,
            complete=True,
            labelled=True,
            verdicts=[Verdict(Counts(k, "", 24, 2, 2, 240), rng.random(24, np.float32).tobytes(), i)],
        )
        for i, k in enumerate(drawn[2_000:].tolist(), start=10**6)
    ]
    return OutputsModel.calibrated(task, examples, Score(), rng), outcomes


def main():
    warnings.simplefilter("ignore")
    model = calibrated_on_a()
    outcomes = sorted((stay.outcome for stay in record(scores("b"), model)), key=lambda outcome: outcome.time)
    # The peers' cost grows with the stream, and MAPIE would take a quarter of an hour over all of it.
    for stays, peers in ((1_000, (Crepes, Mapie)), (len(outcomes), (Crepes,))):
        own = cost(ours(model), outcomes[:stays])
        print(f"Over {stays:,} stays, Coverwatch: {own:,.0f} us a stay")
        for peer in peers:
            other = cost(peer(model), outcomes[:stays])
            print(f"  {peer.__name__}: {other:,.0f} us a stay, {other / own:.1f} times as long", flush=True)
    model, outcomes = many_classes(1_000, 50_000)
    update = ours(model)
    fifths = [cost(update, outcomes[start : start + 10_000]) for start in range(0, len(outcomes), 10_000)]
    print("1,000 classes (synthetic), us a stay in each 10,000:", *(f"{each:.0f}" for each in fifths))


if __name__ == "__main__":
    main()
