"""The ways in: Compose, a wheel and a git URL. None of this needs a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from coverwatch.state.redis_settings import check_safety
from tests.conftest import missing
from tests.consumers.deployment import Deployment
from tests.servers.kafka import Kafka
from tests.servers.process import free_ports, listening, wait_for
from tests.servers.redis import Redis

ROOT = Path(__file__).parent.parent
LISTENERS = "KAFKA_ADVERTISED_LISTENERS"


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def status_of(port, token):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/", headers={"Authorization": f"Bearer {token}"})
        return connection.getresponse().status


@pytest.fixture(scope="module")
def services():
    alone = shutil.which("docker-compose") or shutil.which("docker-compose", path=ROOT / ".cache/compose/bin")
    if not (alone or shutil.which("docker")):
        missing("Docker Compose is not installed")
    compose = [alone] if alone else ["docker", "compose"]
    return json.loads(run(*compose, "config", "--format", "json", cwd=ROOT))["services"]


def test_compose_keeps_ports_on_loopback_and_data_on_volumes(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    mounts = {
        name: [(v["type"], v["target"]) for v in services[name]["volumes"]] for name in ("kafka", "redis")
    }
    assert mounts == {
        "kafka": [("volume", services["kafka"]["environment"]["KAFKA_LOG_DIRS"])],
        "redis": [("volume", "/data")],
    }


def test_compose_gives_only_addresses_that_exist(services):
    ours = [each for each in services.values() if "build" in each and not each.get("entrypoint")]
    assert {each["command"][0] for each in ours} == {"serve", "demo", "dashboard", "gateway"}
    for service in ours:
        variables = service["environment"]
        assert f"://{variables['COVERWATCH_KAFKA']}" in services["kafka"]["environment"][LISTENERS]
        assert variables["COVERWATCH_REDIS"] == "redis://redis:6379"


def test_compose_runs_outside_containers(services, redis, tmp_path, caplog):
    """Every service of it, with each address moved to a free port on loopback."""
    ports = dict(zip(("9092", "19092", "9093"), free_ports(3), strict=True))

    def here(text):
        text = text.replace("0.0.0.0", "127.0.0.1")
        return re.sub(r"[\w.]*:(9092|19092|9093)\b", lambda match: f"127.0.0.1:{ports[match[1]]}", text)

    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): here(value)
        for name, value in services["kafka"]["environment"].items()
    }
    with (
        Kafka(tmp_path / "kafka", port=ports["19092"], properties=properties) as kafka,
        Redis(tmp_path / "redis", *services["redis"]["command"][1:], durable=False) as store,
        Deployment(kafka, store, "coverwatch", tmp_path) as deployment,
    ):
        check_safety(deployment.redis)
        assert not [record for record in caplog.records if record.name.startswith("coverwatch")]
        assert services["worker"]["command"] == ["serve"]
        deployment.start()
        run(sys.executable, *services["tokens"]["entrypoint"][1:], cwd=tmp_path)
        token = tomllib.loads((tmp_path / "tokens.toml").read_text())["read_token"]

        def launch(name, *more):
            variables = services[name]["environment"]
            variables = variables | {"COVERWATCH_KAFKA": kafka.address, "COVERWATCH_REDIS": store.url}
            command = [sys.executable, "-m", "coverwatch", *map(here, services[name]["command"]), *more]
            process = subprocess.Popen(command, env=os.environ | variables, cwd=tmp_path)
            deployment.callback(process.wait)
            deployment.callback(process.kill)
            return process

        for (name, *more), port in zip(
            [["dashboard"], ["gateway", "--mllp-port=0"]], free_ports(2), strict=True
        ):
            server = launch(name, f"--http-port={port}", *more)
            wait_for(lambda server=server, port=port: server.poll() or listening(port), name)
            assert status_of(port, "not-the-token") == 401 != status_of(port, token)
        feed = launch("feed")
        wait_for(lambda: feed.poll() or sum(deployment.ends("outcomes").values()), "a stay to be judged")
        assert not feed.poll()
        assert deployment.messages("predictions")
        assert deployment.messages("dead-letters") == {}


@pytest.mark.parametrize("kind", ["wheel", "git URL"])
def test_the_demo_runs_when_installed_outside_the_checkout(tmp_path, kind):
    """Only Coverwatch is installed afresh. Its dependencies are this environment's."""
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if not uv or not (ROOT / ".git").exists():
        missing("this needs uv and a git clone")
    source, target = f"git+{ROOT.as_uri()}", tmp_path / "installed"
    if kind == "wheel":
        run(uv, "build", "--python", sys.executable, "--wheel", "--out-dir", tmp_path, ROOT)
        [source] = tmp_path.glob("*.whl")
    run(uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", target, source)
    assert (target / "coverwatch/state/commit.lua").exists()

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    where = run(sys.executable, "-c", "import coverwatch; print(coverwatch.__file__)", **outside)
    assert where.startswith(str(target))
    assert "FIRING" in run(target / "bin/coverwatch", "demo", **outside)
    assert (tmp_path / "runs/demo/report.html").exists()
