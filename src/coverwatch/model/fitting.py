"""Gradient descent on the encoder and the memory together."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from coverwatch.model.encoder import Architecture, Encoder, WholeStays
from coverwatch.model.features import MIDDLE, Features
from coverwatch.model.memory import attend
from coverwatch.model.runs import Runs
from coverwatch.model.stays import LabelledStay, stack
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.tasks import UNJUDGED

Progress = Callable[[int, int, float], None]
"""Called after each step with the steps done, the steps in all, and the step's loss."""

HORIZONS = (6, 18, 48)
"""Auxiliary heads predict the class this many hours ahead."""


@dataclass(frozen=True)
class Recipe:
    epochs: int = 12
    stays_per_step: int = 48
    learning_rate: float = 2e-3
    weight_decay: float = 0.3
    dropout: float = 0.3
    variable_dropout: float = 0.15
    """The chance that a stay loses a variable altogether, as at a hospital that does not measure it."""
    reading_dropout: float = 0.1
    """The chance that a single reading is lost."""
    jitter: float = 0.15
    """The spread of a stay's offset in each variable's rank, which runs from -1 to 1."""
    majority_ratio: float = 2
    """An epoch draws this many stays of the commonest outcome for each other stay."""
    pull: float = 0.02
    """The weight of an hour's distance to its own class."""
    horizons: float = 1
    """The weight of the auxiliary heads."""
    forecast: float = 0
    """The weight of a head that predicts the next hours' readings, and which will be taken."""
    spread: float = 0
    """The weight of a term that gives each prototype its own kind of hour."""
    averaging: float = 0.3
    """The share of training that the moving average of the weights spans."""


class Network(nn.Module):
    """All that is trained. The auxiliary heads are thrown away afterwards."""

    def __init__(self, inputs: int, prior: Floats, architecture: Architecture, dropout: float) -> None:
        super().__init__()
        width, rank = architecture.width, architecture.rank
        self.encoder = Encoder(inputs, architecture, dropout)
        centres = torch.randn(len(prior), 1, width) / width**0.5
        scatter = torch.randn(len(prior), architecture.prototypes, width) / width**0.5
        self.prototypes = nn.Parameter(centres + scatter)
        self.u = nn.Parameter(torch.linalg.qr(torch.randn(width, rank))[0].contiguous())
        self.v = nn.Parameter(self.u.detach().clone())
        self.ahead = nn.Linear(width, len(HORIZONS) * len(prior))
        self.forecast = nn.Linear(width, inputs)
        with torch.no_grad():  # Start with the classes as likely as they are.
            means = self.prototypes.mean(1)
            wanted = torch.tensor(np.log(prior), dtype=torch.float32) + means.square().sum(1)
            self.encoder.exit.bias.copy_(torch.linalg.pinv(2 * means) @ (wanted - wanted.mean()))

    def forward(self, rows: Tensor, runs: Runs) -> tuple[Tensor, Tensor, Tensor]:
        embeddings = self.encoder(rows, WholeStays(runs))
        distances, attention = self.attend(embeddings)
        return distances, self.ahead(embeddings).unflatten(1, (len(HORIZONS), -1)), embeddings, attention

    def attend(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        return attend(embeddings, self.u @ (self.prototypes.flatten(0, 1) @ self.v).T, self.prototypes)

    @torch.no_grad()
    def reserve_last_coordinate(self) -> None:
        """Hold it at zero. It takes each class's bias after training."""
        for weight in (self.encoder.exit.weight, self.encoder.exit.bias, self.prototypes, self.u.T, self.v.T):
            weight[..., -1] = 0


def fit(
    stays: Sequence[LabelledStay],
    features: Features,
    hours_by_class: Ints,
    architecture: Architecture,
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Progress | None,
) -> Network:
    """The moving average of the network over training, on the CPU."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    prior = hours_by_class / hours_by_class.sum()
    network = Network(features.width, prior, architecture, recipe.dropout).to(device)
    schedule, stay_weights = _draw(np.array([stay.outcome for stay in stays]), recipe, rng)
    decayed = [p for name, p in network.encoder.named_parameters() if name.endswith("weight")]
    others = [p for p in network.parameters() if all(p is not weight for weight in decayed)]
    groups = [{"params": decayed, "weight_decay": recipe.weight_decay}, {"params": others}]
    optimiser = torch.optim.AdamW(groups, recipe.learning_rate, weight_decay=0, fused=True)
    rates = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate((step + 1) / len(schedule)))
    keep = math.exp(-3 / (recipe.averaging * len(schedule)))
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(keep))
    boost = torch.tensor((prior.max() / prior) ** 0.5, dtype=torch.float32, device=device)

    for step, chosen in enumerate(schedule, start=1):
        runs, values, hours, classes = stack([stays[i] for i in chosen])
        rows = features(runs, _disturb(features.levels(values), runs, recipe, rng), hours)
        distances, ahead, embeddings, attention = network(torch.as_tensor(rows, device=device), runs)
        weights = torch.tensor(stay_weights[chosen][runs.run] * (classes != UNJUDGED), device=device)
        targets = torch.as_tensor(_targets(classes, runs), device=device)
        loss = _loss(distances, ahead, targets, weights.float(), boost, recipe)
        if recipe.forecast:
            now = np.flatnonzero(runs.position + 6 < runs.lengths[runs.run])[::3]
            guess = network.forecast(embeddings[now])
            loss = (
                loss
                + recipe.forecast * (guess - torch.as_tensor(rows[now + 6], device=device)).square().mean()
            )
        if recipe.spread:
            loss = loss - recipe.spread * _information(attention, targets[:, 0])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        rates.step()
        network.reserve_last_coordinate()
        average.update_parameters(network)
        if progress:
            progress(step, len(schedule), loss.item())
    network.load_state_dict(average.module.state_dict())
    return network.cpu().eval().requires_grad_(False)


def _rate(done: float) -> float:
    return min(done / 0.05, 1.05 - done)


def _draw(outcomes: Ints, recipe: Recipe, rng: np.random.Generator) -> tuple[list[Ints], Floats]:
    """The stays of each step, and the weights that make up for drawing only some of the commonest."""
    common = outcomes == np.bincount(outcomes).argmax()
    many, few = np.flatnonzero(common), np.flatnonzero(~common)
    drawn = min(len(many), max(round(recipe.majority_ratio * len(few)), recipe.stays_per_step))
    turns = np.resize(rng.permutation(many), (recipe.epochs, drawn))
    steps = math.ceil((drawn + len(few)) / recipe.stays_per_step)
    epochs = (rng.permutation(np.concatenate([turn, few])) for turn in turns)
    schedule = [chosen for epoch in epochs for chosen in np.array_split(epoch, steps)]
    return schedule, np.where(common, len(many) / drawn, 1)


def _disturb(levels: Ints, runs: Runs, recipe: Recipe, rng: np.random.Generator) -> Ints:
    """The same stays as another hospital might have charted them."""
    per_stay = (len(runs.lengths), levels.shape[1])
    offsets = rng.normal(0, recipe.jitter * MIDDLE, per_stay).astype(np.int32)
    kept = (levels > 0) & (rng.random(per_stay) >= recipe.variable_dropout)[runs.run]
    kept &= rng.random(levels.shape, np.float32) >= recipe.reading_dropout
    disturbed: Ints = (levels + offsets[runs.run]).clip(1, 2 * MIDDLE - 1) * kept
    return disturbed


def _targets(classes: Ints, runs: Runs) -> Ints:
    """Each hour's class, now and at each horizon. The latest judged hour speaks for those after it."""
    rows = np.arange(len(classes))
    latest = np.maximum.accumulate(np.where(classes != UNJUDGED, rows, 0))
    last_rows = (runs.first_rows + runs.lengths - 1)[runs.run]
    later = np.minimum(rows[:, None] + np.array([0, *HORIZONS]), last_rows[:, None])
    return np.maximum(classes[latest[later]], 0)


def _loss(
    distances: Tensor, ahead: Tensor, targets: Tensor, weights: Tensor, boost: Tensor, recipe: Recipe
) -> Tensor:
    """Rare classes weigh ``boost`` more. Adding its log to the logits keeps the probabilities natural."""
    logits = torch.cat([-distances[:, None], ahead], dim=1) + boost.log()
    errors = functional.cross_entropy(logits.transpose(1, 2), targets, weight=boost, reduction="none")
    own = distances.gather(1, targets[:, :1])[:, 0]
    losses = errors[:, 0] + recipe.horizons * errors[:, 1:].mean(1) + recipe.pull * own
    return losses @ weights / weights.sum()


def _information(attention: Tensor, classes: Tensor) -> Tensor:
    """The mutual information between a class's hours and the prototypes that they attend to."""
    total = attention.new_zeros(())
    for k in classes.unique():
        own = attention[classes == k, k]
        usage = own.mean(0)
        total = total + (own * own.log()).sum(1).mean() + usage.log().mean()
    return total
