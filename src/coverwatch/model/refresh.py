"""A candidate model, fine-tuned on a site's labelled stays and judged on stays that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import JsonValue

from coverwatch.model.anchor import anchor
from coverwatch.model.finishing import finish
from coverwatch.model.fitting import fit
from coverwatch.model.folder import Model
from coverwatch.model.network import Network
from coverwatch.model.ranking import auroc
from coverwatch.model.recipe import Recipe
from coverwatch.model.stays import LabelledStay, embed_judged
from coverwatch.schema.arrays import Bools
from coverwatch.schema.tasks import UNJUDGED

TUNING = Recipe(
    epochs=6,
    stays_per_step=24,
    learning_rate=3e-3,
    weight_decay=0,
    sparsity=0,
    dropout=0.3,
    variable_dropout=0.1,
    reading_dropout=0.05,
    jitter=0.1,
    horizons=0,
    forecast=0,
    spread=0,
)
ANCHORING, AMPLE_STAYS = 4, 200
"""Higher forgets less and gains less. Like a prior, it weighs more when the rarer outcomes have few stays."""
MIN_STAYS = 20
"""Both parts need this many stays with the commonest outcome, and this many without."""
TOLERANCE = 0.005
"""A winner leads in AUROC, and it is nine to one that it is not in truth this much worse."""

_RESAMPLES = 100
_COUNTING_STAYS = 2_000


@dataclass(frozen=True)
class Refreshed:
    model: Model
    """The candidate, calibrated on the held-out stays."""
    current_auroc: float
    candidate_auroc: float
    error: float
    """The standard error of their difference, by a bootstrap over stays."""
    stays: int
    """How many held-out stays the figures rest on."""
    wins: bool

    def __str__(self) -> str:
        return (
            f"On {self.stays:,} held-out stays the candidate's AUROC is {self.candidate_auroc:.3f} and the"
            f" current model's {self.current_auroc:.3f} (standard error of the difference {self.error:.3f})."
        )


def refresh(
    model: Model,
    stays: Sequence[LabelledStay],
    held_out: Bools,
    seed: int,
    *,
    origin: Model,
) -> Refreshed | None:
    """Fine-tune ``origin`` on a site's stays and compare it with ``model``. ``None``: too few stays to tell.

    ``model`` is what the site uses now, and ``origin`` the model as it was trained. Every candidate starts
    from the origin, so neither forgetting nor a spell of bad labels builds up from one refresh to the next.
    ``stays`` come at their natural prevalence. A stay that is ``held_out`` must be so in every refresh.
    """
    rng = np.random.default_rng(seed)
    outcomes = np.array([stay.outcome for stay in stays], np.int64)
    parts = [
        np.flatnonzero((np.asarray(held_out) == side) & (outcomes != UNJUDGED)) for side in (False, True)
    ]
    commonest = [np.bincount(outcomes[part], minlength=1).max() for part in parts]
    rarer = [len(part) - count for part, count in zip(parts, commonest, strict=True)]
    if min(*commonest, *rarer) < MIN_STAYS:
        return None
    training, testing = ([stays[i] for i in rng.permutation(part)] for part in parts)

    network = Network.around(origin.encoder, origin.memory)
    penalty = anchor(network.encoder.entry, origin.moments, ANCHORING * max(1, AMPLE_STAYS / rarer[0]))
    fit(network, training, origin.features, TUNING, rng, penalty=penalty)
    memory, offsets, calibration = finish(origin.features, network, training[:_COUNTING_STAYS], testing)
    about: JsonValue = {"origin": origin.version, "seed": seed, "training_stays": len(training)}
    candidate = replace(
        origin,
        encoder=network.encoder,
        memory=memory,
        offsets=offsets,
        calibration=calibration,
        provenance=origin.provenance | {"refresh": about},
    )

    embeddings, classes, owners = embed_judged(model.features, model.encoder, testing)
    weights = np.vstack([np.ones(len(testing)), rng.exponential(size=(_RESAMPLES, len(testing)))])
    before = auroc(model.memory.read(embeddings).distances, classes, owners, weights)
    after = auroc(calibration.distances, classes, owners, weights)
    gain, error = after[0] - before[0], (after - before)[1:].std()
    informed = after[0] - 3 * after[1:].std() > 0.5  # On scrambled labels, either model may lead by chance.
    wins = bool(informed and gain > max(0, 1.28 * error - TOLERANCE))
    return Refreshed(candidate, float(before[0]), float(after[0]), float(error), len(testing), wins)
