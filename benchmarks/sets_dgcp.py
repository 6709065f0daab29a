"""Tables 1 and 2 of the DGCP paper, on long-tailed draws from the CIFAR-100 scores of a ResNet-20.

    python benchmarks/sets_dgcp.py

Each repetition halves every class. It calibrates on 1,000 images of the first halves, with class sizes
that fall off exponentially, and measures on all the second halves. Size and overall coverage are weighted
to the same long tail. The groups are CIFAR's 20 superclasses; alpha is 0.1 and m is 10.

The network was trained on balanced classes, so its rare classes are no harder than the rest. The second
pair of tables adds the log of each class's share to its logit, as if it had learnt the long tail.
"""

import numpy as np
from real_scores import FOLDER, logits_and_labels, mean_and_spread, show

from coverwatch import Score, calibrate
from coverwatch.datasets.taxonomy_table import read_taxonomy

REPETITIONS, CALIBRATION, CLASSES, M = 50, 1_000, 100, 10
SHARES = 100.0 ** -np.linspace(0, 1, CLASSES)
"""The commonest class is a hundred times the rarest."""


def draw(labels, rng):
    shares = rng.permutation(SHARES / SHARES.sum())
    halves = [np.split(rng.permutation(np.flatnonzero(labels == k)), 2) for k in range(CLASSES)]
    while (counts := rng.multinomial(CALIBRATION, shares)).max() > len(halves[0][0]):
        pass  # No image is used twice.
    known = np.concatenate([first[:count] for (first, _), count in zip(halves, counts, strict=True)])
    return shares, counts, known, np.concatenate([second for _, second in halves])


def methods(logits, labels, new, groups, seed):
    def sets(**settings):
        return (
            calibrate(logits, labels, kind="logits", m=M, seed=seed, **settings)
            .predict(new, fill=False)
            .members
        )

    shuffled = dict(zip(groups, np.random.default_rng(seed).permutation(list(groups.values())), strict=True))
    yield "DGCP", sets(score="lac", taxonomy=groups)
    yield "DGCP as published", sets(score="lac", calibrator="dgcp_paper", taxonomy=groups)
    yield "The same, groups at random", sets(score="lac", calibrator="dgcp_paper", taxonomy=shuffled)
    yield "Clustered", sets(score="lac", calibrator="clustered")
    yield "Class-conditional", (by_class := sets(score="lac", calibrator="class"))
    # The paper drops a class with no examples. One with under 9 gets its largest score here.
    scores, new_scores = (Score(name="lac")(each, kind="logits") for each in (logits, new))
    largest = np.array([scores[labels == k, k].max(initial=-1) for k in range(CLASSES)])
    yield "Class-conditional, absent classes dropped", by_class & (new_scores <= largest)
    yield "Marginal", sets(score="lac", calibrator="marginal")
    yield "Calibrated adaptive top-k", sets(calibrator="calibrated_top_k")
    yield "Adaptive top-k", sets(calibrator="top_k")


def main():
    logits, labels = logits_and_labels("cifar100_resnet-20")
    groups = read_taxonomy(FOLDER / "cifar100_groups.csv", [str(k) for k in range(CLASSES)])
    for title, skew in (("The network as it is", 0), ("With the long tail in its logits", 1)):
        results, common = {}, []
        for seed in range(REPETITIONS):
            shares, counts, known, new = draw(labels, np.random.default_rng(seed))
            outputs = logits + skew * np.log(shares)
            common.append((counts >= M).sum())
            for name, sets in methods(outputs[known], labels[known], outputs[new], groups, seed):
                covered = sets[np.arange(len(new)), labels[new]].reshape(CLASSES, -1).mean(axis=1)
                size = sets.sum(axis=1).reshape(CLASSES, -1).mean(axis=1) @ shares
                parts = (
                    covered.mean(),
                    covered[counts >= M].mean(),
                    covered[counts < M].mean(),
                    covered @ shares,
                )
                results.setdefault(name, []).append((size, *parts))
        rows = []
        for name, runs in results.items():
            size, *rates = np.transpose(runs)
            rows.append((name, mean_and_spread(size), *(mean_and_spread(rate, 100) for rate in rates)))
        header = ("Method", "Size", "Macro coverage, %", "10 or more, %", "Under 10, %", "Overall, %")
        show(f"{title}: {mean_and_spread(common)} classes have {M} or more examples", header, rows)


if __name__ == "__main__":
    main()
