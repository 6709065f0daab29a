"""TLS, passwords, and what a user is told when a server cannot be used."""

import logging
import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest
from kafka import KafkaAdminClient

from coverwatch.consumers.service import Service
from coverwatch.consumers.settings import Settings
from coverwatch.errors import CoverwatchError
from tests.servers.certificates import Certificates
from tests.servers.kafka import PASSWORD, USER
from tests.servers.redis import Redis

REDIS_PASSWORD = "redis-test-password"


@pytest.fixture(scope="module")
def secure_redis(redis, tmp_path_factory, certificates):
    folder = tmp_path_factory.mktemp("secure-redis")
    with Redis(folder, "--requirepass", REDIS_PASSWORD, certificates=certificates) as server:
        yield server


@pytest.fixture
def secured(kafka, secure_redis, certificates):
    return {
        "kafka": kafka.sasl_address,
        "kafka_ca_file": certificates.ca,
        "kafka_sasl": "scram-sha-512",
        "kafka_username": USER,
        "kafka_password": PASSWORD,
        "redis": secure_redis.url,
        "redis_password": REDIS_PASSWORD,
        "redis_ca_file": certificates.ca,
        "redis_cert_file": certificates.cert,
        "redis_key_file": certificates.key,
    }


@pytest.fixture
def closed_address():
    """A port that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_the_service_runs_over_tls_with_passwords_and_logs_none(deploy, kafka, secure_redis, secured, caplog):
    caplog.set_level(logging.DEBUG)
    redis_options = {name: value for name, value in secured.items() if name.startswith("redis_")}
    deployment = deploy(kafka, secure_redis, **redis_options)
    deployment.send("observations", {"stay_id": "a", "hour": 0, "values": {"HR": 80}})
    with deployment.serving(**secured):
        deployment.drain()
    assert deployment.messages("predictions").keys() == {"a/0/0"}
    assert "SCRAM-SHA-512" in caplog.text
    for secret in PASSWORD, REDIS_PASSWORD:
        assert secret not in caplog.text + repr(Settings.load(**secured))


def test_kafka_takes_a_plain_password_or_a_client_certificate(kafka, certificates, secured):
    mutual = {"kafka_cert_file": certificates.cert, "kafka_key_file": certificates.key}
    for settings in (
        Settings.load(**secured | {"kafka_sasl": "PLAIN"}),
        Settings.load(kafka=kafka.tls_address, kafka_ca_file=certificates.ca, **mutual),
    ):
        with closing(settings.connect_kafka(KafkaAdminClient)) as admin:
            assert len(admin.describe_cluster()["brokers"]) == 1


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ("kafka_password", "Kafka at .* refused the user name or password"),
        ("redis_password", "Redis at .* needs another user name or password"),
        ("kafka_ca_file", "cannot reach Kafka.*certificate verify failed"),
        ("redis_ca_file", "cannot reach Redis.*certificate verify failed"),
    ],
)
def test_a_wrong_password_or_authority_is_named(secured, tmp_path, monkeypatch, wrong, told):
    monkeypatch.setattr("coverwatch.producers.settings.CONNECT_SECONDS", 3)
    value = Certificates(tmp_path).ca if wrong.endswith("file") else "not-the-password"
    with pytest.raises(CoverwatchError, match=told) as refusal:
        Service(Settings.load(**secured | {wrong: value}))
    assert "not-the-password" not in str(refusal.value)


@pytest.mark.parametrize("server", ["Kafka", "Redis"])
def test_an_unreachable_server_gives_one_line_and_a_failure(kafka, redis, closed_address, server):
    addresses = {"KAFKA": kafka.address, "REDIS": redis.url, server.upper(): closed_address}
    variables = {f"COVERWATCH_{name}": address for name, address in addresses.items()}
    command = [sys.executable, "-m", "coverwatch", "serve"]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=120)
    [line] = (result.stdout + result.stderr).splitlines()
    assert result.returncode == 1
    assert line.startswith(f"coverwatch: cannot reach {server} at {closed_address}")


def test_a_redis_that_may_evict_is_refused(deploy, own_redis):
    deployment = deploy(redis=own_redis)
    deployment.redis.config_set("maxmemory-policy", "allkeys-lru")
    with pytest.raises(CoverwatchError, match="allkeys-lru; set it to noeviction"):
        Service(deployment.settings)
