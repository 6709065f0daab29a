"""Fixtures for what the tests need from outside: real data, a real Kafka broker and a real Redis."""

import os
import uuid
from pathlib import Path

import pytest

from tests.servers.certificates import Certificates
from tests.servers.kafka import Kafka
from tests.servers.process import NotInstalledError
from tests.servers.redis import Redis


def missing(reason):
    """Skip on a developer's machine. In CI a skip would hide the gap, so fail."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def running(server):
    try:
        with server:
            yield server
    except NotInstalledError as error:
        missing(str(error))


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("COVERWATCH_DATA")
    if not folder or not Path(folder).is_dir():
        missing("COVERWATCH_DATA does not name the folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory, certificates):
    yield from running(Kafka(tmp_path_factory.mktemp("kafka"), certificates=certificates, proxied=True))


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    yield from running(Redis(tmp_path_factory.mktemp("redis")))


@pytest.fixture
def own_redis(tmp_path):
    """A Redis that the test may kill, fill or empty."""
    yield from running(Redis(tmp_path / "redis"))


@pytest.fixture
def namespace():
    """Keeps one test's topics and keys apart from another's."""
    return f"test-{uuid.uuid4().hex[:8]}"
