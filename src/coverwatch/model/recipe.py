"""The settings of gradient descent."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """The defaults suit learning from labels alone, which takes strong regularisation."""

    epochs: int = 12
    stays_per_step: int = 48
    learning_rate: float = 2e-3
    weight_decay: float = 0.3
    sparsity: float = 0.05
    """An L1 penalty on the input layer: most features say nothing, and trees would ignore them."""
    dropout: float = 0.3
    variable_dropout: float = 0.15
    """The chance that a stay loses a variable altogether, as at a hospital that does not measure it."""
    reading_dropout: float = 0.1
    """The chance that a single reading is lost."""
    jitter: float = 0.15
    """The spread of a stay's offset in each variable's rank, which runs from -1 to 1."""
    majority_ratio: float = 2
    """An epoch draws this many stays of the commonest outcome for each other stay."""
    teacher: float = 0
    """The share of each hour's target that comes from a teacher instead of the label."""
    pull: float = 0.02
    """The weight of an hour's distance to its own class."""
    horizons: float = 1
    """The weight of the heads that predict the class of later hours."""
    forecast: float = 3
    """The weight of the head that predicts later features. It keeps the clinical picture in the embedding."""
    spread: float = 0.02
    """The weight of a term that keeps every prototype in use."""
    averaging: float = 0.3
    """The share of training that the moving average of the weights spans."""
    reseeding: int = 2_000
    """The steps that refit the memory afterwards, from clusters of the embeddings."""


DISTILLING = Recipe(
    learning_rate=4e-3,
    weight_decay=0.1,
    sparsity=0.02,
    dropout=0.05,
    variable_dropout=0.08,
    reading_dropout=0.03,
    jitter=0.03,
    pull=0.01,
    teacher=0.9,
)
"""A teacher's probabilities are far less noisy than labels, so the network may fit them closely."""
