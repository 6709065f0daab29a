"""The commands, on a real Kafka broker and a real Redis."""

import logging
import time
from dataclasses import replace

import polars as pl
import pytest
from click.testing import CliRunner
from fhir.resources.R4B.bundle import Bundle
from kafka.errors import KafkaTimeoutError

from coverwatch.cli.backfill import backfill
from coverwatch.evaluation.replay import replay
from coverwatch.model.folder import Model
from coverwatch.producers.gateway.intake import Intake
from coverwatch.simulation.timeline import Schedule, Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.state.memory import MemoryStore
from coverwatch.state.redis_settings import RedisSettings
from coverwatch.state.redis_store import RedisStore
from coverwatch.streaming.editions import Editions
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.snapshots import Snapshots
from tests.consumers.deployment import Deployment
from tests.gateway.feeds import T0, Bench, adt, encounter, ndjson, observation, obx, oru, patient, reasons
from tests.gateway.wire import Mllp, gateway_process


@pytest.fixture
def deployment(kafka, redis, namespace, tmp_path):
    with Deployment(kafka, redis, namespace, tmp_path, partitions=2, session_seconds=3) as deployment:
        yield deployment


def test_from_an_mllp_socket_to_a_prediction_across_a_restart(deployment, tmp_path):
    began, log = (time.time() - T0) // 3600 - 4, tmp_path / "gateway.log"
    fever = obx(131), obx(102.2, "150344^^MDC", "266560^^MDC")
    with gateway_process(log, site="north", **deployment.options) as gateway, Mllp(gateway.mllp) as sender:
        assert sender.code(adt("A01", began, patient="mrn-7^^^H", visit="V", birth="1950", sex="F")) == "AA"
        assert sender.code(oru(began + 0.5, patient="mrn-7")) == "AA"
        assert sum(deployment.ends("observations").values()) == 2

    with gateway_process(log, site="north", **deployment.options) as gateway, Mllp(gateway.mllp) as sender:
        web = gateway.web
        assert sender.code(oru(began + 2.5, *fever, patient="mrn-7")) == "AA"
        assert web.post(
            "/fhir", content=ndjson(observation(began + 1), patient(), encounter(began))
        ).is_success
        assert "start coverwatch serve" in web.get("/prediction?patient=mrn-7").json()["error"]
        with deployment.serving():
            deployment.drain()
        issued = deployment.messages("predictions")
        assert issued.keys() == {"north:mrn-7:V/0/0", "north:mrn-7:V/2/0", "north:Patient/p:Encounter/e/1/0"}
        assert deployment.messages("dead-letters") == {}

        expected, latest = issued["north:mrn-7:V/2/0"], web.get("/prediction?patient=mrn-7").json()
        assert (latest["hour"], latest["prediction_set"]) == (2, expected["prediction_set"])
        assert latest["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-5)
        assert web.get("/prediction?stay_id=north:mrn-7:V").json() == latest
        assert web.get("/sites/south/prediction?patient=mrn-7").status_code == 404

        def search(query):
            return Bundle.model_validate(web.get(f"/fhir/RiskAssessment?{query}").json())

        risk = search("identifier=north:mrn-7:V").entry[0].resource
        assert (risk.subject.identifier.value, risk.encounter.identifier.value) == ("mrn-7", "V")
        assert float(risk.prediction[1].probabilityDecimal) == pytest.approx(
            latest["probabilities"]["sepsis"], abs=1e-5
        )
        in_set = [each.outcome.text for each in risk.prediction if each.qualitativeRisk.text.startswith("in")]
        assert in_set == expected["prediction_set"]
        assert search("patient=p").entry[0].resource.subject.reference == "Patient/p"
        assert (search("patient:identifier=mrn-7").total, search("patient=mrn-7").total) == (1, 0)
        assert [search(f"patient:identifier={issuer}|mrn-7").total for issuer in ("H", "other")] == [1, 0]
    assert "mrn-7" not in log.read_text()


def test_a_failed_write_is_forgotten_so_that_the_resend_is_whole(redis, namespace):
    def fail(_messages):
        raise KafkaTimeoutError

    with RedisSettings(redis=redis.url).connect_redis() as client:
        bench, other = (Bench(RedisStore(client, namespace)) for _ in range(2))
        working, bench.intake = bench.intake, Intake(bench.settings, bench.store, fail, 10**6)
        assert reasons(bench.send(adt("A01", 0, visit="V"))) == {"unavailable": 1}
        bench.intake = working
        bench.send(adt("A01", 0, visit="V"))
        assert bench.stays == {"n:7:V": (0, None, [])}

        other.send(oru(1), adt("A03", 2))  # A second gateway shares the charts.
        assert other.stays == {"n:7:V": (None, 2, [1])}
        assert reasons(bench.send(oru(3))) == {"outside_stay": 1}
        bench.intake.directory.expire(bench.now + 10**8)
        assert client.keys(f"{namespace}:*:chart:*") == []


def test_a_backfill_moves_the_thresholds_pages_nobody_and_counts_once(deployment, tmp_path, monkeypatch):
    cohort, model, policy = synthetic_ward(150), Model.load(), Policy(alpha=0.3)
    well = pl.col("label") == "no_sepsis"
    swapped = cohort.stays.with_columns(
        label=pl.when(well).then(pl.lit("sepsis")).otherwise(pl.lit("no_sepsis")),
        onset_hour=pl.when(well).then(pl.Series(cohort.lengths - 4)),
    )
    cohort = replace(cohort, stays=swapped)
    # Here it is the well who have sepsis. Any model misses them, so as live stays they page someone.
    assert replay(Timeline(cohort, model.variables, Schedule()), model, policy).alerts
    for name, value in ("handlers", []), ("level", logging.WARNING):  # The command sets up the log.
        monkeypatch.setattr(logging.root, name, value)
    stays = cohort.stays.select("stay_id", "label", "onset_hour")
    rows = pl.DataFrame(cohort.values, list(cohort.variables), nan_to_null=True).with_columns(
        hour=cohort.hours
    )
    stay_of_row = [stay for stay, length in enumerate(cohort.lengths) for _ in range(length)]
    table = pl.concat([stays[stay_of_row], rows], how="horizontal")
    options = [f"--{name}={deployment.options[name]}" for name in ("kafka", "namespace")]

    def send(table):
        table.write_csv(path := tmp_path / f"history-{len(table)}.csv")
        result = CliRunner().invoke(
            backfill, [str(path), "--site", "north", *options], catch_exceptions=False
        )
        deployment.drain()
        return result.stdout

    def thresholds():
        return Snapshots(deployment.store()).thresholds.peek(["north"])["north"]

    with deployment.serving(alpha=policy.alpha):
        assert send(table).startswith("Sent 150 past stays of north: ")
        first, outcomes = thresholds(), deployment.ends("outcomes")
        send(table[int(cohort.offsets[50]) :])
        assert (thresholds(), deployment.ends("outcomes")) == (first, outcomes)
    own = Editions(model, policy, MemoryStore()).original.baseline.thresholds
    assert first.values[""][1] > own.values[""][1] + 0.1  # Sepsis now needs less evidence to be in a set.
    for topic in "predictions", "alerts", "dead-letters":
        assert deployment.messages(topic) == {}
    status = deployment.status("north")
    assert (status.labelled_stays, status.open_stays, status.classes["sepsis"].hours) == (0, 0, 0)
    assert status.memory_version > 0
