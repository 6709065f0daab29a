"""Whether learning helps or harms: consolidation, then the refresh, with true and with noisy labels.

python -m benchmarks.model_learning [MODEL]

It exits with 1 if consolidation costs more than 0.005 AUROC, or a promoted model more than 0.01 on A.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.model_data import Stays, auroc_of, hospital, parts_of_a, print_table, stays_of
from coverwatch.model.consolidation import consolidate
from coverwatch.model.explain import memory_drift
from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory
from coverwatch.model.refresh import refresh
from coverwatch.streaming.learning import CONSOLIDATE_EVERY, LESSONS_PER_CLASS

TAUGHT = 10_000
"""B's first stays teach, and the rest test."""

failures = []


def mislabelled(stays: Stays, share: float) -> Stays:
    """A share of the stays gets the other label. A false onset falls where true ones do, near the end."""
    flipped = np.random.default_rng(0).random(len(stays)) < share
    return [
        stay._replace(classes=np.int16(np.arange(len(stay.classes))[::-1] < 10 * (stay.outcome == 0)))
        if flip
        else stay
        for stay, flip in zip(stays, flipped, strict=True)
    ]


def consolidated(model: Model, stays: Stays) -> Memory:
    """In rounds of a few stays of each class, as the engine does it."""
    memory = model.memory
    for start in range(0, len(stays), CONSOLIDATE_EVERY):
        group = stays[start : start + CONSOLIDATE_EVERY]
        chosen = {
            i for k in (0, 1) for i in np.flatnonzero([k in s.classes for s in group])[:LESSONS_PER_CLASS]
        }
        memory = consolidate(model, memory, [group[i] for i in sorted(chosen)], "safe")
    return memory


def consolidation(model: Model, name: str, taught: Stays, test: Stays) -> Iterator[list[str]]:
    frozen = auroc_of(model, test)
    for noise in (0, 0.1):
        memory = consolidated(model, mislabelled(taught, noise))
        change = auroc_of(model, test, memory) - frozen
        if change < -0.005:
            failures.append(f"consolidation on {name}")
        yield [
            name,
            f"{noise:.0%}",
            f"{frozen:.4f}",
            f"{change:+.4f}",
            f"{memory_drift(model.memory, memory):.3f}",
        ]


def refreshes(origin: Model, taught: Stays, test: Stays, on_a: Stays) -> Iterator[list[str]]:
    held_out = np.random.default_rng(0).random(len(taught)) < 0.25
    before = auroc_of(origin, on_a)
    yield ["0", "", "", "", f"{auroc_of(origin, test):.4f}", "", ""]
    for noise, counts in ((0, range(2_000, TAUGHT + 1, 2_000)), (0.1, [TAUGHT])):
        model, stays = origin, mislabelled(taught, noise)
        for count in counts:
            start = time.process_time()
            result = refresh(model, stays[:count], held_out[:count], count, origin=origin)
            seconds = time.process_time() - start
            if result is None:
                continue
            model = result.model if result.wins else model
            change = auroc_of(model, on_a) - before
            if change < -0.01:
                failures.append(f"the refresh after {count:,} stays")
            verdict = (
                f"{result.current_auroc:.3f} to {result.candidate_auroc:.3f}",
                "yes" if result.wins else "no",
            )
            figures = f"{auroc_of(model, test):.4f}", f"{change:+.4f}", f"{seconds:.0f}"
            yield [f"{count:,}", f"{noise:.0%}", *verdict, *figures]


if __name__ == "__main__":
    model = Model.load(*sys.argv[1:])
    _, calibrating, on_a = parts_of_a(model)
    b = stays_of(hospital("B"), model)
    print_table(
        f"Consolidation of {model.version}",
        ["Hospital", "Wrong labels", "Frozen AUROC", "Change", "Memory drift"],
        [*consolidation(model, "A", calibrating, on_a), *consolidation(model, "B", b[:TAUGHT], b[TAUGHT:])],
    )
    print_table(
        "Refresh on B",
        [
            "Stays",
            "Wrong labels",
            "Held-out AUROC",
            "Promoted",
            "AUROC on later stays",
            "Change on A",
            "CPU s",
        ],
        refreshes(model, b[:TAUGHT], b[TAUGHT:], on_a),
    )
    sys.exit(f"Too costly: {', '.join(failures)}" if failures else 0)
