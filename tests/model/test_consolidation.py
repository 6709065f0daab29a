from dataclasses import replace

import numpy as np
import pytest

from coverwatch.model.consolidation import consolidate
from coverwatch.model.memory import Memory
from coverwatch.model.stays import embed, stack
from tests.model import transcription
from tests.model.toy import make_stays, toy_model


@pytest.mark.parametrize("pooling", ["none", "stay"])
def test_the_paper_rule_equals_equations_6_to_8(pooling):
    model, stays = toy_model(pooling), make_stays(6, seed=3)
    before = replace(model.memory, counts=np.full((2, 64), 0.1))  # Small counters make every step visible.
    banks, f, tensor = before.prototypes.astype(float), before.counts.copy(), before.tensor
    for stay in stays:
        judged = stay.classes >= 0
        hidden = transcription.hidden_states(model, stay)[judged]
        tensor = transcription.consolidate(hidden, stay.classes[judged][-1], banks, f, tensor)

    after = consolidate(model, consolidate(model, before, stays[:2], "paper"), stays[2:], "paper")
    assert after.version == 2
    np.testing.assert_allclose(after.prototypes, banks, atol=1e-6)
    np.testing.assert_allclose(after.counts, f, rtol=1e-4)
    np.testing.assert_allclose(after.tensor - before.tensor, tensor - before.tensor, rtol=1e-3, atol=1e-9)
    distances = after.read(hidden[:1]).distances[0]
    np.testing.assert_allclose(distances, transcription.recall(hidden[0], after)[0], rtol=1e-4)


def test_the_safe_rule_follows_a_shift_and_otherwise_stays_put():
    model = toy_model()

    def moved(stays):
        memory = model.memory
        for start in range(0, len(stays), 8):
            memory = consolidate(model, memory, stays[start : start + 8], "safe")
        return memory, np.linalg.norm(memory.prototypes - model.memory.prototypes)

    shifted = [
        stay._replace(values=stay.values + np.float32([25, 2, 0, 0])) for stay in make_stays(400, seed=4)
    ]
    (memory, far), (_, near) = moved(shifted), moved(make_stays(400, seed=4))
    assert near < far / 4
    embeddings = embed(model.features, model.encoder, shifted)[stack(shifted).classes == 0]
    assert (
        memory.read(embeddings).distances[:, 0].mean() < model.memory.read(embeddings).distances[:, 0].mean()
    )


@pytest.mark.parametrize("rule", ["safe", "paper"])
def test_only_the_labelled_class_moves_and_the_result_survives_bytes(rule):
    model = toy_model()
    memory = consolidate(model, model.memory, make_stays(4)[1:], rule)
    np.testing.assert_array_equal(memory.prototypes[1], model.memory.prototypes[1])
    np.testing.assert_array_equal(memory.counts[1], model.memory.counts[1])
    assert (memory.prototypes[0] != model.memory.prototypes[0]).any()

    copy, embeddings = (
        Memory.from_bytes(memory.to_bytes()),
        embed(model.features, model.encoder, make_stays(1)),
    )
    assert copy.version == 1
    np.testing.assert_array_equal(copy.counts, memory.counts)
    np.testing.assert_array_equal(copy.read(embeddings).distances, memory.read(embeddings).distances)


@pytest.mark.parametrize("rule", ["safe", "paper"])
def test_unjudged_hours_teach_nothing(rule):
    model = toy_model()
    stays = [stay._replace(classes=np.full_like(stay.classes, -1)) for stay in make_stays(2)]
    memory = consolidate(model, model.memory, stays, rule)
    np.testing.assert_array_equal(memory.prototypes, model.memory.prototypes)
