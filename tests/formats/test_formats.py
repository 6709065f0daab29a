"""What earlier releases saved must still open. If this fails, change the code and not the fixtures."""

import json
from pathlib import Path

import pytest

from coverwatch.consumers.registry import Registry
from coverwatch.producers.gateway.directory import Directory
from coverwatch.streaming.sites import SiteEngine
from tests.formats.carrying_on import NAMESPACE, OBSERVATIONS, answer, carry_on, restored

SAVED = Path(__file__).with_name("1")
EXPECTED = json.loads((SAVED / "expected.json").read_text())
TABLES = {"stay", "site", "receipt", "day", "incident", "chart"}
TABLES |= {"lesson", "candidate", "thresholds", "memory", "version", "model"}


@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_a_model_folder_gives_the_answer_that_it_gave(kind):
    expected = EXPECTED[kind] | {"probabilities": pytest.approx(EXPECTED[kind]["probabilities"], abs=1e-4)}
    assert answer(SAVED / kind) == expected


def test_a_service_carries_on_from_its_redis(kafka, tmp_path):
    with restored(SAVED, kafka, tmp_path) as deployment:
        client, store = deployment.redis, deployment.store()
        model, policy = Registry(client, NAMESPACE).read()
        assert model.synthetic
        SiteEngine(model, policy, store)  # These two give each table its loader.
        Directory(store)
        for name in TABLES:
            prefix = deployment.keys.documents(name)
            ids = [key.decode().removeprefix(prefix) for key in client.keys(f"{prefix}*")]
            assert len(store.table(name, None).peek(ids)) == len(ids) > 0, name

        predictions, counts = carry_on(deployment, SAVED)
        assert predictions == pytest.approx(EXPECTED["predictions"], abs=1e-4)
        assert counts == EXPECTED["counts"]
        assert deployment.messages("dead-letters") == {}
