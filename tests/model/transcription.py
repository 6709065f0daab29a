"""The model written out plainly and slowly, in float64: one stay, hour, variable and prototype at a time."""

import numpy as np

from coverwatch.model.features import HOUR_EDGES


def rank(value, knots):
    steps = np.linspace(1, 511, len(knots))
    levels = [steps[knots == knot].mean() for knot in knots]
    return (round(float(np.interp(value, knots, levels))) - 256) / 256


def summarise(history, knots):
    """The features of one variable, from its values up to this hour."""
    now = len(history) - 1
    readings = {t: rank(value, knots) for t, value in enumerate(history) if not np.isnan(value)}
    if not readings:
        return [0] * 13
    ranks, age = list(readings.values()), now - max(readings)
    recent = [value for t, value in readings.items() if t > now - 6]
    earlier = [[t for t in readings if t <= now - hours] for hours in (6, 24)]
    return [
        ranks[-1],
        3 * max(ranks[-1] - 0.5, 0),
        3 * max(-ranks[-1] - 0.5, 0),
        max(ranks),
        min(ranks),
        np.mean(ranks),
        np.mean(recent) if recent else 0,
        2 / (age + 2),
        12 / (age + 12),
        (len(ranks) / (now + 4)) ** 0.5,
        (len(recent) / 6) ** 0.5,
        *(2 * (ranks[-1] - readings[max(before)]) if before else 0 for before in earlier),
    ]


def hidden_states(model, stay):
    weights = {name: weight.double().numpy() for name, weight in model.encoder.state_dict().items()}
    rows = []
    for t in range(len(stay.values)):
        summaries = [
            summarise(stay.values[: t + 1, v], knots) for v, knots in enumerate(model.features.knots)
        ]
        clock = [np.interp(stay.first_hour + t, HOUR_EDGES[i : i + 2], [0, 1]) for i in range(12)]
        features = np.concatenate([np.transpose(summaries).ravel(), clock])
        rows.append(np.maximum(features @ weights["entry.weight"] + weights["entry.bias"], 0))
    for layer, kernel in enumerate((3, 5, 7)):
        taps = weights[f"convolutions.{layer}.weight"].reshape(kernel, 128, 128)
        bias = weights[f"convolutions.{layer}.bias"]
        rows = [
            rows[t]
            + np.maximum(bias + sum(rows[t - lag] @ taps[lag] for lag in range(min(kernel, t + 1))), 0)
            for t in range(len(rows))
        ]
    return np.array([row @ weights["exit.weight"] + weights["exit.bias"] for row in rows])


def attention(h, tensor, bank):
    scores = [np.exp(h @ tensor @ m) for m in bank]  # eq. 1
    return np.array(scores) / sum(scores)


def recall(h, memory):
    """For each class: the distance, the most attended prototype and its weight."""
    tensor = memory.u.astype(float) @ memory.v.T if memory.v is not None else memory.u  # eq. 2
    results = []
    for bank in memory.prototypes.astype(float):
        a = attention(h, tensor, bank)
        context = sum(a_i * m_i for a_i, m_i in zip(a, bank, strict=True))  # eq. 3
        results.append((((context - h) ** 2).sum(), a.argmax(), a.max()))  # eq. 4
    return np.transpose(results)


def consolidate(hidden, k, banks, f, tensor):
    """One record of class k. Changes the banks and counters in place, and returns the new tensor."""
    mean = sum(hidden) / len(hidden)
    attended = sum(attention(h, tensor, banks[k]) for h in hidden)
    for i in range(len(banks[k])):
        banks[k, i] = banks[k, i] + 0.01 * 1 / (f[k, i] + 1e-8) * (mean - banks[k, i])  # eq. 6
        f[k, i] = f[k, i] + attended[i]  # eq. 7
    return tensor + 0.001 * 1 / (f.sum() + 1e-8) * (np.outer(mean, mean) - tensor)  # eq. 8
