"""What every store must do."""

import math
import random

import pytest

from coverwatch.state.memory import MemoryStore
from coverwatch.state.redis_store import RedisStore
from tests.state.note import Note, notes


@pytest.fixture(params=["memory", "redis", "redis without a cache"])
def store(request, namespace):
    if request.param == "memory":
        return MemoryStore()
    cached = 100 if request.param == "redis" else 0
    store = RedisStore(request.getfixturevalue("client"), namespace, cached)
    store.claim({"in:0": 0})
    return store


def commit(store):
    if isinstance(store, RedisStore):
        store.commit()


def test_documents_are_kept_changed_and_deleted(store):
    table = notes(store)
    assert notes(store) is table
    assert table.get(["a"]) == {}
    table.put({"a": Note("one"), "b:é": Note("two")})
    assert table.get(["a"]) == {"a": Note("one")}
    commit(store)
    taken = table.get(["a", "b:é"])
    taken["a"].text = "changed"
    table.put(taken)
    table.delete(["b:é", "never there"])
    commit(store)
    assert table.peek(["a", "b:é"]) == {"a": Note("changed")}
    assert store.table("other", Note.load).peek(["a"]) == {}


def test_counters_add_up(store):
    store.count({"a": 2})
    commit(store)
    store.count({"a": 3, "b": 1})
    assert store.counters() == {"a": 5, "b": 1}


def test_lists_are_ranked_paged_and_cut(store):
    table = notes(store)
    ranks = {"a": 1, "b": 0.1 + 0.2, "c": 1, "d": -math.inf}
    table.put({id_: Note(place=("ward", rank)) for id_, rank in ranks.items()} | {"e": Note()})
    commit(store)
    everything = [("c", 1), ("a", 1), ("b", 0.1 + 0.2), ("d", -math.inf)]
    assert table.listed("ward") == table.listed_between("ward", -math.inf, math.inf) == everything
    assert table.listed("ward", 1, 2) == table.listed("ward", 1)[:2] == everything[1:3]
    assert table.listed("ward", count=0) == table.listed("ward", 4) == table.listed("elsewhere") == []
    assert table.listed_between("ward", 0.1 + 0.2, 1) == everything[:3]
    assert (table.count_listed("ward"), table.count_listed("elsewhere")) == (4, 0)


def test_timers_and_lists_follow_any_sequence_of_changes(store):
    table, expected, chance = notes(store), {}, random.Random(0)
    for now in range(250):
        fired = table.due(now)
        assert fired.keys() == {id_ for id_, (due, _) in expected.items() if due is not None and due <= now}
        for id_ in [*fired, *chance.choices("abcdefgh", k=2)]:
            due = chance.choice([None, now + chance.randint(1, 6)])
            place = chance.choice([None, (chance.choice("xy"), chance.randint(0, 2))])
            note = table.get([id_]).get(id_)
            if chance.random() < 0.2:
                table.delete([id_])
                expected.pop(id_, None)
                continue
            if note is None or chance.random() < 0.3:
                note = Note()
            note.due, note.place = expected[id_] = due, place
            table.put({id_: note})
        commit(store)
        for name in "xy":
            ranks = {id_: place[1] for id_, (_, place) in expected.items() if place and place[0] == name}
            assert dict(table.listed(name)) == ranks
