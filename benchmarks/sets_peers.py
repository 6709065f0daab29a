"""Coverwatch's sets beside those of MAPIE, crepes and TorchCP, and the CPU time that each takes.

    pip install -e '.[bench]' && pip install --no-deps torchcp
    python benchmarks/sets_peers.py

Everyone gets the same float64 probabilities, and the time is that of calibrating and then predicting. Empty
sets are left empty, except beside MAPIE's RAPS, which fills them. It fails if a set differs for any
reason but those in ``rounding``.
"""

import importlib.util
import sys
import time
import warnings
from functools import partial

import numpy as np
import polars as pl
import torch
from crepes import ConformalClassifier
from mapie.classification import SplitConformalClassifier
from mapie.conformity_scores import NaiveConformityScore, RAPSConformityScore
from real_scores import FOLDER, logits_and_labels, show
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import StratifiedShuffleSplit

from coverwatch import Score, calibrate
from coverwatch.conformal.clusters import pooling_of

# TorchCP's packages import its graph, language and training code, which need far more than torch.
for package in ("torchcp", "torchcp.classification"):
    sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
from torchcp.classification import predictor as torchcp_predictors  # noqa: E402
from torchcp.classification import score as torchcp_scores  # noqa: E402

ALPHA = 0.1
PENALTY, FREE_RANKS = 0.01, 2
SCORES = {
    "LAC": (Score(name="lac"), torchcp_scores.LAC("identity")),
    "APS": (Score(name="aps", randomised=False), torchcp_scores.APS("identity", randomized=False)),
    "RAPS": (
        Score(name="raps", randomised=False, penalty=PENALTY, free_ranks=FREE_RANKS),
        torchcp_scores.RAPS("identity", randomized=False, penalty=PENALTY, kreg=FREE_RANKS),
    ),
}


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose inputs are its probabilities."""

    def fit(self, probabilities, _labels):
        self.classes_ = np.arange(probabilities.shape[1])
        return self

    def predict_proba(self, probabilities):
        return probabilities

    def predict(self, probabilities):
        return probabilities.argmax(axis=1)


def ours(known, labels, new, fill=False, by=(None, None), draws=(None, None), **settings):
    predictor = calibrate(known, labels, alpha=ALPHA, by=by[0], draws=draws[0], **settings)
    return predictor.predict(new, by=by[1], draws=draws[1], fill=fill).members


def mapie_predictor(known, labels, score):
    model = Given().fit(known, labels)
    peer = SplitConformalClassifier(model, 1 - ALPHA, conformity_score=score, random_state=0)
    return peer.conformalize(known, labels)


def mapie(known, labels, new, score, last=True):
    return mapie_predictor(known, labels, score).predict_set(
        new, conformity_score_params={"include_last_label": last}
    )[1][:, :, 0]


def crepes(known, labels, new, bins=(None, None), by_class=False):
    peer = ConformalClassifier().fit(
        1 - known[np.arange(len(labels)), labels], labels if by_class else bins[0]
    )
    # crepes keeps a class whose p-value equals alpha. The usual quantile does not, and the nudge says so.
    predict = partial(peer.predict_set, confidence=1 - ALPHA - 1e-9, smoothing=False)
    if by_class:
        return np.column_stack([predict(1 - own, np.full(len(new), k)) for k, own in enumerate(new.T)])
    return predict(1 - new, bins[1])


def torchcp(known, labels, new, score, kind):
    peer = kind(score, alpha=ALPHA)
    peer.calculate_threshold(torch.from_numpy(known), torch.from_numpy(labels))
    return peer.predict_with_logits(torch.from_numpy(new)).numpy()


def cases(known, labels, new):
    """The method, our call, and each peer's."""
    for name, (own, theirs) in SCORES.items():
        for calibrator, kind in (
            ("marginal", torchcp_predictors.SplitPredictor),
            ("class", torchcp_predictors.ClassConditionalPredictor),
        ):
            peers = {"TorchCP": partial(torchcp, score=theirs, kind=kind)}
            if name == "LAC":
                peers["crepes"] = partial(crepes, by_class=calibrator == "class")
            if (name, calibrator) == ("LAC", "marginal"):
                peers["MAPIE"] = partial(mapie, score="lac")
            yield f"{name}, {calibrator}", partial(ours, score=own, calibrator=calibrator), peers

    bins = [(each.max(axis=1) > np.median(known.max(axis=1))).astype(int) for each in (known, new)]
    own = partial(ours, score="lac", calibrator="marginal", by=[{"confident": each} for each in bins])
    yield "LAC, by subgroup", own, {"crepes": partial(crepes, bins=bins)}

    # MAPIE takes away the share that Coverwatch keeps.
    draws = [1 - np.random.RandomState(0).uniform(size=len(each)) for each in (known, new)]
    if known.shape[1] > 2:  # MAPIE refuses two classes here.
        own = partial(ours, score="aps", calibrator="marginal", draws=draws)
        yield "APS, randomised", own, {"MAPIE": partial(mapie, score="aps", last="randomized")}
        naive = partial(mapie, score=NaiveConformityScore())
        yield "Top-k", partial(ours, calibrator="top_k"), {"MAPIE": naive}


def timed(call, data):
    """The sets, and the least CPU time of as many runs as fit in a third of a second."""
    times = []
    while sum(times) < 0.3:
        start = time.process_time()
        sets = call(*data)
        times.append(time.process_time() - start)
    return sets.astype(bool), min(times)


def mapie_raps(known, labels, new):
    """MAPIE always tunes RAPS, and calibrates it with draws. This takes its split, penalty and draws."""
    score = RAPSConformityScore()
    peer = mapie_predictor(known, labels, score)
    theirs = peer.predict_set(new, conformity_score_params={"include_last_label": False})[1][:, :, 0]
    tuned = peer._mapie_classifier.conformity_score_function_
    left, _ = next(StratifiedShuffleSplit(1, test_size=score.size_raps, random_state=0).split(known, labels))
    own = Score(name="raps", penalty=tuned.lambda_star, free_ranks=int(tuned.k_star[0]))
    draws = 1 - np.random.RandomState(0).uniform(size=len(left)), np.ones(len(new))
    sets = ours(known[left], labels[left], new, fill=True, draws=draws, score=own, calibrator="marginal")
    return sets != theirs


def clustered(known, labels, new):
    """The split and k-means are random, so this takes TorchCP's and compares the sets that follow.

    A class in no cluster is left out: TorchCP always includes it; the paper calibrates it marginally.
    """
    torch.manual_seed(0)
    peer = torchcp_predictors.ClusteredPredictor(SCORES["LAC"][1], alpha=ALPHA)
    peer.calculate_threshold(torch.from_numpy(known), torch.from_numpy(labels))
    theirs = peer.predict_with_logits(torch.from_numpy(new)).numpy().astype(bool)
    left, clusters = np.flatnonzero(~peer.idx1.numpy()), peer.cluster_assignments.numpy()
    thresholds, _ = pooling_of(clusters, ALPHA).thresholds(1 - known[left, labels[left]], labels[left], left)
    return ((1 - new <= thresholds) != theirs) & (clusters >= 0)


def rounding(peer, differences, known, labels, new, settings):
    """Which rows' differences come down to the last digits."""
    if peer == "MAPIE":  # It takes probabilities within 1e-8 of each other for a tie.
        neighbours = (np.abs(new[:, :, None] - new[:, None]) <= 1e-8).sum(axis=2) > 1
        saturated = new.max(axis=1) == 1  # Every running sum is 1, and it takes the wrong one for the last.
        return (differences & neighbours).any(axis=1) | saturated
    predictor = calibrate(known, labels, alpha=ALPHA, **settings)
    margins = np.abs(predictor.score(new, kind="probabilities") - predictor.thresholds.values)
    return ~(differences & (margins > 1e-14)).any(axis=1)


def count(peer, differences, data, settings=None):
    """The sets that differ, and those of them that rounding does not explain."""
    differ = differences.any(axis=1)
    if not differ.any():
        return 0, 0
    known, labels, new = data
    return differ.sum(), (~rounding(peer, differences[differ], known, labels, new[differ], settings)).sum()


def data_sets():
    rng = np.random.default_rng(0)
    for title, name in (("PathMNIST", "pathmnist_resnet50"), ("CIFAR-100", "cifar100_resnet-20")):
        logits, labels = logits_and_labels(name)
        probabilities = softmax(logits.astype(np.float64), axis=1)
        known, new = np.split(rng.permutation(len(labels)), 2)
        yield title, (probabilities[known], labels[known], probabilities[new])
    # The peers know nothing of stays, so each hour is an example. A sample, as crepes is quadratic.
    a, b = (pl.read_parquet(FOLDER / f"sepsis_{site}.parquet").sample(20_000, seed=0) for site in "ab")
    known, new = (each.select("p_no_sepsis", "p_sepsis").to_numpy(order="c") for each in (a, b))
    yield "Sepsis", (known, (a["label"] == "sepsis").to_numpy().astype(int), new)


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)  # Else TorchCP rounds its class thresholds to float32.
    unexplained = 0
    for title, data in data_sets():
        rows = []
        for method, call, peers in cases(*data):
            sets, seconds = timed(call, data)
            for peer, peer_call in peers.items():
                theirs, their_seconds = timed(peer_call, data)
                times = f"{1e3 * seconds:.1f}", f"{1e3 * their_seconds:.1f}", f"{their_seconds / seconds:.2f}"
                rows.append((method, peer, *count(peer, sets != theirs, data, call.keywords), *times))
        if title != "Sepsis":
            rows.append(("RAPS, tuned", "MAPIE", *count("MAPIE", mapie_raps(*data), data)))
        if title == "CIFAR-100":
            rows.append(("LAC, clustered", "TorchCP", *[clustered(*data).any(axis=1).sum()] * 2))
        unexplained += sum(row[3] for row in rows)
        header = ("Method", "Peer", "Differ", "Unexplained", "Coverwatch, ms", "Peer, ms", "Ratio")
        show(f"{title}: {len(data[2]):,} sets of {data[2].shape[1]} classes", header, rows)
    return int(unexplained > 0)


if __name__ == "__main__":
    sys.exit(main())
