"""The paper's models, made causal. Each maps the rows of whole stays to a logit for each hour and class."""

import numpy as np
import torch
from torch import Tensor, nn

from coverwatch.model.encoder import Architecture, WholeStays
from coverwatch.model.network import Network
from coverwatch.model.runs import Runs

DROPOUT = 0.1


class Padded(nn.Module):
    """For layers that want rectangles. Stays of like length go together, to waste little on padding."""

    def forward(self, rows: Tensor, runs: Runs) -> Tensor:
        outputs, places = [], []
        for group in np.array_split(np.argsort(runs.lengths), -(-len(runs.lengths) // 12)):
            steps = np.arange(runs.lengths[group].max())
            real = steps < runs.lengths[group, None]
            index = (runs.first_rows[group, None] + steps) * real
            outputs.append(self.sequences(rows[index])[torch.from_numpy(real)])
            places.append(index[real])
        return torch.cat(outputs)[np.argsort(np.concatenate(places))]


class Lstm(Padded):
    """Two layers of 128. The paper's is bidirectional, which would read the future."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, 128, num_layers=2, batch_first=True, dropout=DROPOUT)
        self.head = nn.Linear(128, 2)

    def sequences(self, stays: Tensor) -> Tensor:
        return self.head(self.lstm(stays)[0])


class Transformer(Padded):
    """Four heads with keys of 64 and a feed-forward width of 256, under a causal mask."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.entry, self.head = nn.Linear(inputs, 256), nn.Linear(256, 2)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(256, 4, 256, DROPOUT, batch_first=True, norm_first=True)
            for _ in range(2)
        )

    def sequences(self, stays: Tensor) -> Tensor:
        angles = torch.arange(stays.shape[1])[:, None] * torch.logspace(0, -4, 128)
        states = self.entry(stays) + torch.cat([angles.sin(), angles.cos()], dim=1)
        mask = nn.Transformer.generate_square_subsequent_mask(stays.shape[1])
        for layer in self.layers:
            states = layer(states, mask, is_causal=True)
        return self.head(states)


class Cma(nn.Module):
    """Coverwatch's network with the paper's mean over the stay so far. The logits are minus equation 4.

    With one prototype a class it is a prototypical network, and with ``dot`` T is the identity.
    """

    def __init__(self, inputs: int, prototypes: int = 64, dot: bool = False) -> None:
        super().__init__()
        shape = Architecture(pooling="stay", prototypes=prototypes)
        self.network = Network.new(inputs, np.array([0.98, 0.02]), shape, torch.default_generator)
        if dot:
            self.network.u = self.network.v = nn.Parameter(torch.eye(shape.width), requires_grad=False)

    def forward(self, rows: Tensor, runs: Runs) -> Tensor:
        with self.network.encoder.dropping(DROPOUT * self.training, torch.default_generator):
            return -self.network.attend(self.network.encoder(rows, WholeStays(runs)))[0]
