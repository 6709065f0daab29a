import numpy as np
import pytest

from coverwatch.model.folder import Model
from coverwatch.model.stays import LabelledStay, embed, stack
from tests.model import transcription
from tests.model.toy import encode_whole, make_stays, toy_model


@pytest.fixture(params=["none", "stay", "shipped"])
def case(request):
    """A model and stays that suit it."""
    if request.param != "shipped":
        return toy_model(request.param), make_stays(40, seed=1)
    model, rng = Model.load(), np.random.default_rng(1)
    knots, stays = model.features.knots, []
    for length in [34, *rng.integers(12, 30, 39)]:
        values = rng.uniform(knots[:, 1], knots[:, -2], (length, len(knots))).astype(np.float32)
        values[rng.random(values.shape) < 0.8] = np.nan
        stays.append(LabelledStay(values, int(rng.integers(1, 60)), np.zeros(length, int)))
    return model, stays


def test_scores_equal_equations_1_to_4_hour_by_hour_and_in_batch(case):
    model, stays = case
    stream = model.stream()
    for stay in stays[:2]:
        hidden = transcription.hidden_states(model, stay)
        in_batch, carry = model.memory.read(encode_whole(model, stay)), stream.open()
        for t in range(len(hidden)):
            h = hidden[: t + 1].mean(axis=0) if model.encoder.architecture.pooling == "stay" else hidden[t]
            distances, prototypes, attention = transcription.recall(h, model.memory)
            row = stream.encode([carry.slot], [t], [1], stay.values[t : t + 1], [stay.first_hour + t])
            for recall, at in ((model.memory.read(row), 0), (in_batch, t)):
                np.testing.assert_allclose(recall.distances[at], distances, rtol=1e-4)
                np.testing.assert_allclose(recall.attention[at], attention, rtol=1e-4)
                np.testing.assert_array_equal(recall.prototypes[at], prototypes)


def test_any_batching_with_revisions_gives_the_same_bits(case):
    model, stays = case
    rng, stream = np.random.default_rng(2), model.stream()
    expected = [encode_whole(model, stay) for stay in stays]
    distances = [model.memory.read(rows).distances for rows in expected]
    carries = [stream.open() for _ in stays]
    slots = np.array([carry.slot for carry in carries])
    done, ends = np.zeros(len(stays), int), np.array([len(stay.values) for stay in stays])
    while len(waiting := np.flatnonzero(done < ends)):
        chosen = rng.permutation(waiting)[: rng.integers(1, 40)]
        starts = done[chosen]
        lengths = np.minimum(rng.integers(1, rng.choice([2, 12]), len(chosen)), ends[chosen] - starts)
        rows = [(i, t) for i, s, n in zip(chosen, starts, lengths, strict=True) for t in range(s, s + n)]
        hours = np.array([stays[i].first_hour + t for i, t in rows])
        values = np.array([stays[i].values[t] for i, t in rows])
        draft = values[np.cumsum(lengths) - lengths] + 5  # The open hour, before its revision.
        stream.encode(slots[chosen], starts, np.ones_like(starts), draft, starts)
        embeddings = stream.encode(slots[chosen], starts, lengths, values, hours)
        np.testing.assert_array_equal(embeddings, [expected[i][t] for i, t in rows])
        np.testing.assert_array_equal(
            model.memory.read(embeddings).distances, [distances[i][t] for i, t in rows]
        )
        done[chosen] += lengths


def test_training_sees_what_the_stream_sees(case):
    model, stays = case
    streamed = np.concatenate([encode_whole(model, stay) for stay in stays])
    np.testing.assert_allclose(embed(model.features, model.encoder, stays), streamed, atol=1e-6)


def test_later_rows_change_nothing(case):
    model, (stay, *_) = case
    cut = stay._replace(values=stay.values[:5])
    np.testing.assert_array_equal(encode_whole(model, cut), encode_whole(model, stay)[:5])


def test_a_freed_slot_is_reused_and_remembers_nothing():
    model, (first, second) = toy_model("stay"), make_stays(2)
    stream, slots = model.stream(), []
    for stay in (first, second):
        carry = stream.open()
        runs, values, hours, _ = stack([stay])
        embeddings = stream.encode([carry.slot], [0], runs.lengths, values, hours)
        slots.append(carry.slot)
        del carry
    assert slots[0] == slots[1]
    np.testing.assert_array_equal(embeddings, encode_whole(model, second))


def test_growing_keeps_what_open_stays_carry():
    model, (stay,) = toy_model(), make_stays(1)
    stream, hours = model.stream(), stay.first_hour + np.arange(9)
    carry = stream.open()
    stream.encode([carry.slot], [0], [8], stay.values[:8], hours[:8])
    others = [stream.open() for _ in range(300)]
    assert len({other.slot for other in [carry, *others]}) == 301
    row = stream.encode([carry.slot], [8], [1], stay.values[8:9], hours[8:])
    np.testing.assert_array_equal(row[0], encode_whole(model, stay)[8])


@pytest.mark.parametrize("start", [3, 6])
def test_a_run_that_skips_or_goes_back_is_refused(start):
    stream, values = toy_model().stream(), np.full((5, 4), np.nan, np.float32)
    carry = stream.open()
    stream.encode([carry.slot], [0], [5], values, np.arange(5))
    with pytest.raises(ValueError, match="starts at step 0"):
        stream.encode([carry.slot], [start], [1], values[:1], [start])


def test_an_empty_batch_gives_empty_results():
    model = toy_model()
    embeddings = model.stream().encode([], [], [], np.zeros((0, 4), np.float32), [])
    assert model.memory.read(embeddings).distances.shape == (0, 2)
