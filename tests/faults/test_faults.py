"""The quick part of the fault suite: several faults to a stream. benchmarks/faults.py runs all of it."""

import json
from functools import partial

import pytest

from tests.faults import of_senders as senders
from tests.faults import of_servers as servers
from tests.faults import of_workers as workers
from tests.faults.invariant import check
from tests.faults.stream import Stream
from tests.faults.trial import run, tried

FROZEN = {
    "kills": [workers.kill_at_each_step, partial(workers.kill_at_random, times=3)],
    "an alert": [workers.kill_at_each_step_of_an_alert],
    "workers": [workers.freeze, workers.another_model, workers.scale_1_3_1, servers.add_partitions],
    "outages": [servers.kill_redis, servers.lose_replies, servers.fill_redis, servers.cut_each_connection],
    "senders": [
        senders.correct_labels,
        senders.reorder,
        senders.malformed,
        senders.another_partitioner,
        senders.duplicate,
        servers.restart_kafka,
    ],
}

LEARNING = {
    "going back": [senders.labels_first, servers.restore_redis, servers.restore_redis_unseen],
    "losses": [
        senders.correct_labels,
        servers.empty_redis,
        servers.drop_unread_records,
        senders.no_partitioner,
    ],
}


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    return Stream(tmp_path_factory.mktemp("stream"), stays=300, sites=2, seed=0)


@pytest.mark.parametrize("name", [*FROZEN, *LEARNING])
def test_the_invariant_holds(stream, kafka, tmp_path, name):
    run((FROZEN | LEARNING)[name], stream, kafka, tmp_path, frozen=name in FROZEN)


def test_the_invariant_holds_without_faults_and_fails_when_it_is_broken(stream, kafka, tmp_path):
    with tried([workers.none], stream, kafka, tmp_path, frozen=True) as trial:
        deployment = trial.deployment
        check(trial)
        group, inputs = deployment.settings.namespace, deployment.ends("observations", "labels", "outcomes")
        mirrored = deployment.admin.list_group_offsets(group)[group]
        assert {each: copy.offset for each, copy in mirrored.items()} == inputs

        deployment.admin.delete_records(deployment.ends("alerts"))
        with pytest.raises(AssertionError, match="not published"):
            check(trial)
        deployment.admin.delete_records(dict.fromkeys(deployment.ends("predictions"), 5))
        with pytest.raises(AssertionError, match="has no prediction"):
            check(trial)
        first = json.loads(next(deployment.records("predictions")).value)
        deployment.send("predictions", first | {"prediction_set": []}).get(30)
        with pytest.raises(AssertionError, match="share an id"):
            check(trial)
