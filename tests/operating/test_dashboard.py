import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from coverwatch.consumers.attachment import Attachment
from coverwatch.model.folder import Model
from coverwatch.state.redis_settings import RedisSettings
from coverwatch.web.dashboard.app import Dashboard
from coverwatch.web.dashboard.metrics import METRICS, TURN_SECONDS
from coverwatch.web.security import Guard
from coverwatch.web.settings import WebSettings
from tests.conftest import missing
from tests.operating.hospital import HOSTILE, Hospital, outputs_model

DOCS = Path(__file__).parents[2] / "docs"
READ, WRITE = "r" * 16, "w" * 16


def client_of(source, **settings):
    return TestClient(Guard(Dashboard(source), WebSettings(**settings)), base_url="http://127.0.0.1")


def test_it_waits_for_the_service_follows_a_new_one_and_outlasts_redis(own_redis, namespace):
    client = client_of(Attachment(RedisSettings(redis=own_redis.url, namespace=namespace)))

    def statuses():
        return [client.get(path).status_code for path in ("/healthz", "/readyz", "/", "/metrics")]

    assert statuses() == [200, 503, 503, 503]
    assert "start coverwatch serve" in client.get("/").text
    hospital = Hospital(own_redis, namespace)
    assert statuses() == [200, 200, 200, 200]
    assert "No site has sent data yet" in client.get("/").text
    assert "No incident is open" in client.get("/incidents").text
    hospital.client.flushall()
    Hospital(own_redis, namespace, alpha=0.25).open_site("north")
    assert "The promise is 75%" in client.get("/").text
    own_redis.kill()
    assert statuses() == [200, 503, 503, 503]
    assert client.get("/readyz").text == "not ready"


def test_a_stay_hour_is_explained_as_json_and_on_its_page(new_hospital):
    hospital = new_hospital(Model.load())
    hospital.send(hospital.stay("a/1?", "north", hours=300))
    client = client_of(hospital.attach())
    explained = client.get("/api/explanation", params={"id": "a/1?", "hour": 7}).json()
    issued = client.get("/api/stay", params={"id": "a/1?", "hour": 7}).json()["hours"][-1]
    assert explained["hour"] == issued["hour"] == 7
    assert explained["probabilities"] == pytest.approx(issued["probabilities"], abs=1e-4)
    assert {"heart_rate", "temperature"} < {each["variable"] for each in explained["variables"]}
    page = client.get("/stay", params={"id": "a/1?", "hour": 150}).text
    assert [words in page for words in ("Hour 150 ", "← Earlier", "Later →", "Heart rate")] == [True] * 4
    assert "Worked out again" not in page


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/api/explanation", 400, "id is missing"),
        ("/api/explanation?id=nobody", 404, "no readings"),
        ("/api/explanation?id=first+at+north&hour=-1", 400, "whole number"),
        ("/api/explanation?id=first+at+north&hour=99", 404, "no reading in hour 99"),
        ("/api/explanation?id=first+at+north", 400, "outputs alone"),
        ("/api/status?site=south", 404, "no site"),
        ("/stay?id=first+at+north&hour=" + "9" * 5_000, 400, "whole number"),
        ("/site?site=north&class_name=other", 400, "nknown class"),
        ("/ward?site=north&page=999", 200, "first at north"),
        ("/incident?id=none", 404, "no incident"),
        ("/nowhere", 404, "Not found"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_faulty_request_is_told_its_fault(hospital, path, status, cause):
    hospital.open_site("north")
    reply = client_of(hospital.attach()).get(path)
    assert (reply.status_code, cause in reply.text) == (status, True)


def test_reading_and_acknowledging_need_their_own_tokens(hospital):
    query, form = {"id": hospital.find("north").incident}, {"name": "Kim"}
    client = client_of(hospital.attach(), read_token=READ, write_token=WRITE)
    for path in ("/", "/metrics", "/api/status", "/stay?id=first+at+north", "/report?site=north"):
        assert [client.get(path, auth=("", token)).status_code for token in ("", WRITE, READ)] == [
            401,
            401,
            200,
        ]

    def acknowledge(token, **headers):
        reply = client.post(
            "/acknowledge", params=query, data=form, auth=("", token), headers=headers, follow_redirects=False
        )
        page = client.get("/incident", params=query, auth=("", READ))
        return reply.status_code, "Kim" in page.text

    assert acknowledge(READ) == (401, False)
    assert acknowledge(WRITE, origin="http://127.0.0.1:1") == (403, False)
    assert acknowledge(WRITE) == (303, True)


def test_the_first_screen_puts_the_worst_of_200_sites_and_236_classes_first(new_hospital):
    hospital = new_hospital(outputs_model([f"class-{k}" for k in range(236)], None), frozen=True)
    for n in range(200):
        hospital.open_site(f"site-{n:03}")
    hospital.find("site-199", class_name="class-235")
    hospital.write_days("site-199", {1: dict.fromkeys(range(236), (100, 10))})
    client = client_of(hospital.attach())
    page = client.get("/").text
    assert "Not at 1 of 200 sites" in page
    assert re.findall(r">(site-\d+|class-\d+)<", page)[:2] == ["site-199", "class-235"]
    assert len(set(re.findall(r">site-\d+<", page))) == 200
    assert len(page) < 100_000
    assert len(set(re.findall(r">class-\d+<", client.get("/site?site=site-199").text))) == 236
    assert "class-0" in client.get("/ward?site=site-199").text
    assert "outputs alone" in client.get("/stay?id=first+at+site-199").text


@pytest.fixture
def metrics(new_hospital):
    hospital = new_hospital(Model.load())
    values = {"heart_rate": 900, "temperature": 37, "note on patient-7": 1}
    hospital.send(hospital.stay("patient-7", HOSTILE, hours=2, values=values))
    hospital.find(HOSTILE, class_name="sepsis")
    hospital.write_days(HOSTILE, {1: {1: (100, 25)}})
    return client_of(hospital.attach()).get("/metrics").text


def test_metrics_give_the_figures_and_nothing_of_a_patient(metrics):
    samples = {
        (
            each.name.removeprefix("coverwatch_"),
            *(value for _, value in sorted(each.labels.items())),
        ): each.value
        for family in text_string_to_metric_families(metrics)
        for each in family.samples
    }
    assert samples["coverage", "sepsis", HOSTILE] == 0.75
    assert ("coverage", "no_sepsis", HOSTILE) not in samples
    assert samples["open_incidents", "coverage_gap", HOSTILE] == samples["open_stays", HOSTILE] == 1
    assert samples["dropped_values_total", "impossible", "heart_rate"] == 2
    assert samples["dropped_values_total", "unknown_variable", "other"] == 2
    assert "patient-7" not in metrics


def test_with_many_sites_figures_take_turns_and_incidents_do_not(hospital, monkeypatch):
    def total(name):
        return sum(map(float, re.findall(rf"^coverwatch_{name}{{.*}} (.+)$", page, re.MULTILINE)))

    now = 0
    monkeypatch.setattr("coverwatch.web.dashboard.metrics.READ_SECONDS", 0)
    monkeypatch.setattr("coverwatch.web.dashboard.metrics.time", SimpleNamespace(monotonic=lambda: now))
    client = client_of(hospital.attach())
    for site in "abcd":
        hospital.open_site(site)
    page = client.get("/metrics").text
    assert (total("open_stays"), total("open_incidents")) == (4, 0)
    for site in "abcd":
        hospital.find(site)
        hospital.send(hospital.stay(f"second at {site}", site, outputs={"well": 1, "ill": 0}))
    for stays in 6, 8:
        now += TURN_SECONDS / 2
        page = client.get("/metrics").text
        assert (total("open_stays"), total("open_incidents")) == (stays, 4)


def test_prometheus_takes_the_metrics_and_the_example_rules(metrics):
    promtool = shutil.which("promtool") or missing("promtool is not installed")
    rules = DOCS / "alert-rules.yml"
    subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
    subprocess.run([promtool, "check", "rules", rules], check=True)
    assert set(re.findall(r"coverwatch_(\w+)", rules.read_text())) <= METRICS.keys()


def test_every_metric_is_documented():
    page = (DOCS / "notifications.md").read_text()
    assert [name for name in METRICS if f"`{name}`" not in page] == []
