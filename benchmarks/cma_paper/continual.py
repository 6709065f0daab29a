"""Scoring while equations 6 to 8 run. A stay's label comes as soon as the stay ends, as in the paper."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from benchmarks.cma_paper.inputs import PaperInputs
from benchmarks.cma_paper.networks import Cma
from benchmarks.model_data import Stays, classes_of
from coverwatch.model.consolidation import attended, consolidate
from coverwatch.model.memory import Memory
from coverwatch.model.stays import batches, embed


def trained_memory(cma: Cma, inputs: PaperInputs, stays: Stays) -> Memory:
    """With the attention of the training stays in its counters."""
    network = cma.network
    empty = Memory(network.prototypes.numpy(), np.zeros((2, 64)), network.u.numpy(), network.v.numpy())
    masses = (
        attended(empty, embed(inputs, network.encoder, group), classes_of(group))[0]
        for group in batches(stays)
    )
    return replace(empty, counts=1 + sum(masses))


def while_learning(
    cma: Cma, inputs: PaperInputs, memory: Memory, stays: Stays, held: tuple[str, ...]
) -> np.ndarray:
    """Equation 4 for every hour. The memory's fields named in ``held`` are put back after each stay."""
    model = SimpleNamespace(features=inputs, encoder=cma.network.encoder)
    fixed, distances = {name: getattr(memory, name) for name in held}, []
    embeddings = embed(inputs, model.encoder, stays)
    for stay in stays:
        distances.append(memory.read(embeddings[: len(stay.classes)]).distances)
        embeddings = embeddings[len(stay.classes) :]
        memory = replace(consolidate(model, memory, [stay], "paper"), **fixed)
    return np.concatenate(distances)
