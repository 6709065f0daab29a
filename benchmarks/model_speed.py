"""The cost of scoring a new hour, beside the bare matrix products that it needs.

OMP_NUM_THREADS=1 python benchmarks/model_speed.py
"""

import time

import numpy as np
import torch

from coverwatch.model.folder import Model

HOURS = 200


def compare(model: Model, stays: int) -> tuple[float, float]:
    """Median CPU seconds per call: encoding and reading one synthetic hour per stay, and the products."""
    rng, knots, stream = np.random.default_rng(0), model.features.knots, model.stream()
    carries = [stream.open() for _ in range(stays)]
    slots, ones = np.array([carry.slot for carry in carries]), np.ones(stays, int)
    products = [(torch.rand(stays, len(weight)), weight) for weight in matrices(model)]
    whole, bare = [], []
    for hour in range(HOURS):
        values = rng.uniform(knots[:, 1], knots[:, -2], (stays, len(knots))).astype(np.float32)
        values[rng.random(values.shape) < 0.8] = np.nan  # As sparse as PhysioNet 2019.
        start = time.process_time()
        model.memory.read(stream.encode(slots, hour * ones, ones, values, hour * ones))
        middle = time.process_time()
        for rows, weight in products:
            rows @ weight
        whole.append(middle - start)
        bare.append(time.process_time() - middle)
    return float(np.median(whole)), float(np.median(bare))


def matrices(model: Model) -> list[torch.Tensor]:
    banks = torch.tensor(model.memory.prototypes)
    layers = [weight for weight in model.encoder.state_dict().values() if weight.ndim == 2]
    return [*layers, banks.flatten(0, 1).T.contiguous(), *banks]


if __name__ == "__main__":
    model = Model.load()
    print(f"{sum(weight.numel() for weight in matrices(model)):,} multiply-adds per hour")
    for stays in (1, 400):
        whole, bare = compare(model, stays)
        print(
            f"{stays:>3} stays: {whole * 1e3:.2f} ms, products {bare * 1e3:.2f} ms, ratio {bare / whole:.2f}"
        )
