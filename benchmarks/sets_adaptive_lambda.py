"""Table 3 of the Adaptive Lambda paper, on the PathMNIST scores of a ResNet-50.

    python benchmarks/sets_adaptive_lambda.py

Only the 7,180 test images have scores, so each repetition halves them at random. The first half is split
again into tuning and calibration, and the second is measured. Thresholds are marginal, as in the paper.
"""

import numpy as np
from real_scores import logits_and_labels, mean_and_spread, show

from coverwatch import calibrate, measure

REPETITIONS = 50
METHODS = {
    "LAC": {"score": "lac"},
    "RAPS (size)": {"tune": "size"},
    "RAPS (temperature)": {"tune": "size", "temperature": "fit"},
    "RAPS (adaptive)": {"tune": "adaptive"},
    "RAPS (adaptive, temperature)": {"tune": "adaptive", "temperature": "fit"},
}


def figures(sets, labels):
    metrics = measure(sets, labels)
    worst = min(stratum.coverage for stratum in metrics.set_sizes.values())
    return (
        metrics.overall.coverage,
        metrics.mean_set_size,
        metrics.singleton_share,
        metrics.empty_share,
        worst,
    )


def main():
    logits, labels = logits_and_labels("pathmnist_resnet50")
    results = {name: [] for name in ("Top class", *METHODS)}
    for seed in range(REPETITIONS):
        known, new = np.split(np.random.default_rng(seed).permutation(len(labels)), 2)
        results["Top class"].append(figures(logits[new] == logits[new].max(axis=1)[:, None], labels[new]))
        for name, settings in METHODS.items():
            predictor = calibrate(
                logits[known], labels[known], kind="logits", calibrator="marginal", seed=seed, **settings
            )
            # The paper leaves LAC's empty sets empty, and RAPS has none there.
            results[name].append(
                figures(predictor.predict(logits[new], fill=name != "LAC").members, labels[new])
            )
    rows = []
    for name, runs in results.items():
        coverage, size, *shares = np.transpose(runs)
        cells = (mean_and_spread(share, 100) for share in shares)
        rows.append((name, mean_and_spread(coverage, 100), mean_and_spread(size, digits=2), *cells))
    header = ("Method", "Coverage, %", "Size", "Singleton, %", "Empty, %", "Worst stratum, %")
    show(f"Mean and standard deviation over {REPETITIONS} splits, alpha 0.1", header, rows)


if __name__ == "__main__":
    main()
