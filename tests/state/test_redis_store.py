"""What only a store that is shared has to get right."""

import math

import pytest

from coverwatch.state.redis_meta import Stamp
from coverwatch.state.redis_outbox import Outbox
from coverwatch.state.redis_store import ConflictError, FencedError, RedisStore
from tests.state.note import Note, notes

MESSAGES = [("predictions", "a", b"{}")]


@pytest.fixture
def owning(client, namespace):
    def make(*partitions):
        store = RedisStore(client, namespace)
        store.claim(dict.fromkeys(partitions, 0))
        return store

    return make


def append(store, text):
    note = notes(store).get(["a"]).get("a", Note())
    note.text += text
    notes(store).put({"a": note})


def test_nothing_is_seen_before_the_commit_and_everything_after(owning, client, namespace):
    worker, reader = owning("in:0"), owning()
    notes(worker).put({"a": Note(place=("ward", 1))})
    worker.count({"n": 1})
    assert (notes(reader).peek(["a"]), notes(reader).listed("ward"), reader.counters()) == ({}, [], {})
    entry = worker.commit({"in:0": 7}, MESSAGES)
    assert (notes(reader).listed("ward"), reader.counters()) == ([("a", 1)], {"n": 1})
    assert notes(reader).peek(["a"])["a"] is notes(reader).peek(["a"])["a"]
    assert list(Outbox(client, namespace)) == [entry]
    assert owning("in:0").offsets == {"in:0": 7}


def test_an_earlier_owner_writes_nothing(owning, client, namespace):
    stalled = owning("in:0", "in:1")
    append(stalled, "stale")
    heir = owning("in:1")
    with pytest.raises(FencedError):
        stalled.commit({"in:0": 1}, MESSAGES)
    assert notes(heir).peek(["a"]) == notes(stalled).peek(["a"]) == {}
    assert list(Outbox(client, namespace)) == []


def test_a_worker_neither_misses_nor_overwrites_an_edit(owning):
    worker, dashboard = owning("in:0"), owning()
    append(worker, "1")
    worker.commit()
    dashboard.edit(lambda: append(dashboard, "2"))
    append(worker, "3")
    dashboard.edit(lambda: append(dashboard, "4"))
    with pytest.raises(ConflictError):
        worker.commit()
    append(worker, "3")
    worker.commit()
    assert notes(dashboard).peek(["a"])["a"].text == "1243"
    dashboard.edit(lambda: notes(dashboard).delete(["a"]))
    assert notes(worker).get(["a"]) == {}


def test_an_edit_runs_again_when_a_worker_comes_between(owning):
    worker, dashboard, runs = owning("in:0"), owning(), []

    def change():
        append(dashboard, "edit")
        if not runs:
            append(worker, "step ")
            worker.commit()
        runs.append(None)
        return len(runs)

    assert dashboard.edit(change) == 2
    assert notes(worker).peek(["a"])["a"].text == "step edit"


@pytest.mark.parametrize("partitions", [["in:0"], []])
def test_a_commit_that_is_sent_twice_counts_once(owning, partitions):
    store = owning(*partitions)
    send = store._script
    store._script = lambda *arguments: send(*arguments) and send(*arguments)
    store.count({"n": 1})
    store.commit({"in:0": 1}) if partitions else store.edit(lambda: None)
    assert store.counters() == {"n": 1}


def test_a_timer_follows_its_partition_even_when_an_edit_sets_it(owning):
    first, dashboard = owning("in:0", "in:1"), owning()
    with first.working_on("in:1"):
        notes(first).put({"a": Note(due=5), "b": Note()})
    first.commit()
    dashboard.edit(lambda: notes(dashboard).put({"b": Note(due=5), "homeless": Note(due=5)}))
    assert notes(owning("in:0")).due(5).keys() == {"homeless"}
    assert notes(owning("in:1")).due(5).keys() == {"a", "b", "homeless"}


def test_a_rank_that_is_not_a_number_is_refused_before_anything_is_written(owning):
    store = owning()
    with pytest.raises(ValueError, match="NaN"):
        store.edit(lambda: notes(store).put({"a": Note(), "b": Note(place=("ward", math.nan))}))
    assert notes(store).peek(["a"]) == {}


def test_no_step_commits_on_a_redis_that_went_back_or_in_a_generation_that_is_over(owning, client, namespace):
    idle, busy = owning("in:0"), owning("in:1")
    kept, lost = (busy.commit({}, MESSAGES).stamp for _ in range(2))
    assert not busy.meta.renew_if_behind(lost)
    client.hset(f"{namespace}:meta", "serial", kept.serial)
    with pytest.raises(FencedError):
        busy.commit({}, MESSAGES)

    generation = busy.meta.renew_if_behind(lost)
    assert not busy.meta.renew_if_behind(lost)
    with pytest.raises(ConflictError):
        idle.commit({}, MESSAGES)
    assert idle.commit({}, MESSAGES).stamp.generation == generation > 0
    forgotten = Stamp(generation - 1, 1)
    assert idle.meta.undone({kept, lost, forgotten}) == {lost, forgotten}


def test_most_copies_stay_live_when_one_too_many_report_in_turn(owning):
    store, last = owning("in:0"), {}
    notes(store).keep_live(20)
    for _ in range(4):
        live = 0
        for id_ in map(str, range(21)):
            note = notes(store).get([id_]).get(id_) or Note()
            live, last[id_] = live + (note is last.get(id_)), note
            notes(store).put({id_: note})
            store.commit()
    assert 17 <= live <= 20


def test_a_listing_that_is_unchanged_is_not_written(owning, client):
    def sorted_set_writes():
        stats = client.info("commandstats")
        return sum(stats.get(f"cmdstat_{name}", {"calls": 0})["calls"] for name in ("zadd", "zrem"))

    store, writes = owning("in:0"), []
    for text in "abc":
        notes(store).put({"a": Note(text, place=("ward", 0.5))})
        store.commit()
        writes.append(sorted_set_writes())
    assert writes[0] == writes[-1] > 0


def test_a_document_with_more_fields_than_lua_can_unpack(owning):
    class Wide(dict):
        due = listing = None
        dump = dict.copy

    store = owning("in:0")
    writer, reader = (each.table("wide", lambda _, fields: fields) for each in (store, owning()))
    wide = Wide({str(number): b"x" for number in range(9_001)})
    writer.put({"a": wide})
    store.commit()
    assert reader.peek(["a"]) == {"a": wide}
