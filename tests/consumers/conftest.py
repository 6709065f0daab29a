import shutil
from contextlib import ExitStack

import pytest

from tests.conftest import missing
from tests.consumers.deployment import Deployment
from tests.consumers.ward import Ward


@pytest.fixture(scope="session")
def ward():
    return Ward(stays=120)


@pytest.fixture
def kcat():
    return shutil.which("kcat") or missing("kcat is not installed")


@pytest.fixture
def deploy(kafka, redis, namespace, tmp_path):
    with ExitStack() as stack:

        def make(kafka=kafka, redis=redis, **options):
            options = {"frozen": True, "partitions": 2, "session_seconds": 3} | options
            return stack.enter_context(Deployment(kafka, redis, namespace, tmp_path, **options))

        yield make
