"""Whether explanations point at what the model uses, and how their entropy goes with the size of the set.

python -m benchmarks.model_explanations [MODEL]

Both use one random hour from each of hospital A's stays ending in 9, after its first day.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np
from scipy.stats import entropy, spearmanr

from benchmarks.model_data import Stays, ending_in, hospital, print_table, stays_of
from coverwatch.conformal.scores import normalised_distance
from coverwatch.conformal.split import conformal_quantile, prediction_sets
from coverwatch.model.attribution import HOURS
from coverwatch.model.explain import CLOCK, Explanation, explain
from coverwatch.model.folder import Model
from coverwatch.model.memory import Recall
from coverwatch.model.stays import LabelledStay, embed

RISKIEST = 400


def last_embeddings(model: Model, stays: Stays) -> np.ndarray:
    return embed(model.features, model.encoder, stays)[np.cumsum([len(stay.classes) for stay in stays]) - 1]


def last_hours(model: Model, stays: Stays) -> Recall:
    return model.memory.read(last_embeddings(model, stays))


def without(stay: LabelledStay, cells: tuple) -> LabelledStay:
    values = stay.values.copy()
    values[cells] = np.nan
    return stay._replace(values=values)


def deletions(model: Model, stays: Stays, found: list[Explanation]) -> Iterator[list[str]]:
    """The fall in log-odds when the readings that speak most for sepsis go, and when others go instead."""
    rng = np.random.default_rng(0)
    columns = [
        [
            model.variables.index(v.variable)
            for v in sorted(each.variables, key=lambda v: -v.effect)
            if v.variable != CLOCK
        ]
        for each in found
    ]
    rows = [[h.hour - each.hour - 1 for h in sorted(each.hours, key=lambda h: -h.effect)] for each in found]
    orders = {
        "Variables, by attribution": (1, columns),
        "Variables, at random": (1, [rng.permutation(order) for order in columns]),
        "Hours, by Grad-CAM": (0, rows),
        "Hours, at random": (0, [rng.permutation(order) for order in rows]),
        "Hours, latest first": (0, [sorted(order, reverse=True) for order in rows]),
    }
    before = np.array([each.log_odds for each in found])
    for name, (axis, ranked) in orders.items():
        cells = [name]
        for count in (1, 3, 5):
            gone = [(slice(None),) * axis + (np.array(order[:count], int),) for order in ranked]
            falls = before - last_hours(model, list(map(without, stays, gone))).distances @ [1, -1]
            cells.append(f"{falls.mean():.2f} ± {falls.std() / len(falls) ** 0.5:.2f}")
        yield cells


def entropies(model: Model, stays: Stays, found: list[Explanation]) -> Iterator[list[str]]:
    scores, classes = normalised_distance(model.calibration.distances), model.calibration.classes
    thresholds = np.array([conformal_quantile(scores[classes == k, k], 0.1) for k in (0, 1)])
    distances, attention = model.memory.attend(last_embeddings(model, stays))
    sizes = prediction_sets(normalised_distance(distances), thresholds, fill=True)[0].sum(axis=1)
    measures = {"Grad-CAM over hours": np.array([entropy([h.weight for h in each.hours]) for each in found])}
    for k, name in enumerate(model.task.classes):
        measures[f"Attention on {name}"] = entropy(attention[:, k], axis=1)
    for name, nats in measures.items():
        rho, p = spearmanr(nats, sizes, nan_policy="omit")
        yield [
            name,
            *(f"{np.nanmedian(nats[sizes == size]):.2f}" for size in (1, 2)),
            f"{rho:+.2f}",
            f"{p:.1g}",
        ]


def likeness(patients: list[Explanation], portraits: list[Explanation]) -> float:
    """How often a patient lies on the same side of the usual value as a trait of the top prototype."""
    agreements = []
    for patient, portrait in zip(patients, portraits, strict=True):
        own = {v.variable: v.value for v in patient.variables}
        traits = [trait for trait in portrait.prototypes[0].traits if trait.variable in own]
        agreements += [(own[t.variable] - t.usual) * (t.median - t.usual) > 0 for t in traits]
    return np.mean(agreements)


if __name__ == "__main__":
    model, rng = Model.load(*sys.argv[1:]), np.random.default_rng(0)
    reach = HOURS + 1  # All maps are then as long, and none includes the row with the static values.
    stays = [
        stay._replace(
            values=stay.values[: (end := rng.integers(reach, len(stay.values) + 1))],
            classes=stay.classes[:end],
        )
        for stay in stays_of(ending_in("9", hospital("A")), model)
        if len(stay.values) >= reach
    ]
    start = time.process_time()
    found = [explain(model, model.memory, stay.values, stay.first_hour) for stay in stays]
    print(
        f"{len(found):,} explanations, {(time.process_time() - start) / len(found) * 1e3:.0f} ms of CPU each"
    )
    gaps = [abs(each.baseline + sum(v.effect for v in each.variables) - each.log_odds) for each in found]
    print(f"The effects miss the log-odds by {np.mean(gaps):.3f} on average, and {max(gaps):.3f} at most")
    print(
        f"The latest hour has {np.mean([each.hours[-1].weight for each in found]):.0%} of Grad-CAM's weight"
    )
    own, chance = likeness(found, found), likeness(found, found[1:] + found[:1])
    print(f"A patient shares {own:.0%} of its top prototype's traits, and {chance:.0%} of another patient's")
    riskiest = np.argsort([-each.log_odds for each in found])[:RISKIEST]
    print_table(
        f"Fall in log-odds in the {RISKIEST} riskiest hours",
        ["Deleted", "1", "3", "5"],
        deletions(model, [stays[i] for i in riskiest], [found[i] for i in riskiest]),
    )
    header = ["Entropy of", "Sets of one", "Sets of two", "Spearman", "p"]
    print_table("Median entropy (nats) and set size", header, entropies(model, stays, found))
