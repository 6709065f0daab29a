"""HTTP and MLLP on loopback sockets, with a stand-in for Kafka that the test can stall or fail."""

import gzip
import logging
import select
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import httpx2
import pytest
from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.operationoutcome import OperationOutcome
from kafka.errors import KafkaTimeoutError

from coverwatch.consumers.settings import Settings
from coverwatch.errors import CoverwatchError
from coverwatch.producers.gateway import desk as desks
from coverwatch.producers.gateway.hl7_message import MAX_MESSAGE_BYTES
from coverwatch.producers.gateway.intake import Intake
from coverwatch.producers.gateway.mllp import MllpServer
from coverwatch.state.memory import MemoryStore
from coverwatch.web.gateway import GatewaySettings, gateway_app
from tests.gateway.feeds import T0, adt, bundle, hl7, iso, ndjson, observation, obx, oru
from tests.gateway.wire import Mllp
from tests.servers.certificates import Certificates
from tests.servers.process import wait_for
from tests.web.test_security import READ, WRITE, running


class StandIn:
    def __init__(self):
        self.messages, self.down = [], False
        self.asked, self.answers = threading.Event(), threading.Event()
        self.answers.set()

    def publish(self, messages):
        self.asked.set()
        self.answers.wait()
        self.check()
        self.messages += messages

    def check(self):
        if self.down:
            raise KafkaTimeoutError("secret-key")


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(**options):
            settings, kafka = GatewaySettings.load(http_port=0, mllp_port=0, **options), StandIn()
            intake = Intake(settings, MemoryStore(), kafka.publish, 10**6)
            desk = desks.Desk(settings, intake, kafka.check, lambda: T0 + 10**6)
            mllp = MllpServer(desk)
            url = stack.enter_context(running(gateway_app(settings, desk, None, mllp)))
            stack.callback(kafka.answers.set)
            web = stack.enter_context(httpx2.Client(base_url=url, timeout=120, trust_env=False, verify=False))
            return SimpleNamespace(
                web=web, kafka=kafka, connect=lambda tls=None: stack.enter_context(Mllp(mllp.address, tls))
            )

        yield start


def test_one_file_holds_the_settings_of_every_command(tmp_path):
    (file := tmp_path / "all.toml").write_text(
        'namespace = "icu"\n[gateway]\nhttp_port = 1\nunits = ["MICU"]\n[dashboard]\nhttp_port = 2\n'
    )
    settings = GatewaySettings.load(file)
    assert (settings.namespace, settings.http_port, settings.units) == ("icu", 1, ("MICU",))
    assert Settings.load(file).namespace == "icu"


def test_nothing_is_acknowledged_until_kafka_has_it(start):
    gateway = start()
    sender = gateway.connect()
    gateway.kafka.answers.clear()
    sender.send(oru(1))
    assert gateway.kafka.asked.wait(60)
    with pytest.raises(httpx2.ReadTimeout):
        gateway.web.post("/fhir", json=observation(1), timeout=0.3)
    assert select.select([sender.socket], [], [], 0)[0] == []
    gateway.kafka.answers.set()
    header, answer = sender.reply()
    assert (header[4:6], header[8], answer[:3]) == (["APP", "H"], "ACK^R01^ACK", ["MSA", "AA", "ID1"])


def test_an_outage_is_a_refusal_and_shows_in_readiness(start, monkeypatch, caplog):
    monkeypatch.setattr(desks, "CHECK_SECONDS", 0.02)
    caplog.set_level(logging.DEBUG, "coverwatch")
    gateway = start()
    web, sender = gateway.web, gateway.connect()
    gateway.kafka.down = True
    assert [sender.code(oru(1, patient="secret", acks=acks)) for acks in ("|", "AL|NE")] == ["AR", "CE"]
    response = web.post("/fhir", json=bundle("batch", observation(1, patient="secret")))
    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
    assert OperationOutcome.model_validate(response.json()).issue[0].code == "transient"
    wait_for(lambda: web.get("/readyz").status_code == 503, "the outage to show")
    assert web.get("/healthz").status_code == 200
    gateway.kafka.down = False
    assert sender.code(oru(1)) == "AA"
    wait_for(lambda: web.get("/readyz").status_code == 200, "the outage to end")
    assert "secret" not in caplog.text + web.get("/metrics").text


def test_acknowledgement_modes_and_framing(start):
    sender = start().connect()
    wrong = obx(80, unit="k\\F\\g")
    for text, code in [
        (oru(1, acks="AL|NE"), "CA"),
        (oru(1, acks="NE|AL"), "AA"),
        (oru(1, wrong, acks="ER|NE"), "CE"),
        (oru(1, patient=""), "AE"),
        (oru(1).replace("|P|", "|T|"), "AR"),
        (oru(1).translate(str.maketrans("|^\r", "!@\n")), "AA"),
        (oru(1, obx(80), "OBX||ED|||" + "A" * 10**6), "AA"),
        (oru(1, "NTE|" + "A" * MAX_MESSAGE_BYTES), "AE"),
        (oru(1) + oru(2), "AE"),
        (hl7("ORM^O01", 1, acks="AL|AL"), "CR"),
        (adt("A28", 1), "AA"),
        ("hello", "AE"),
    ]:
        assert sender.code(text) == code, text[:200]
    for silent in oru(1, acks="NE|NE"), oru(1, acks="ER|ER"), hl7("ACK^R01", 1):
        sender.send(silent)
    for byte in b"\n\x0b%b\x1c\r" % oru(1, obx(80), wrong).encode():
        sender.socket.sendall(bytes([byte]))
    _, answer, error = sender.reply()
    assert (answer[1], error[2], error[4]) == ("AE", "OBX^2", "E")
    assert error[8:] == ["heart_rate cannot be converted from 'k\\F\\g' to /min"]


def test_a_web_page_cannot_post_to_the_mllp_port(start):
    gateway = start()
    sender = gateway.connect()
    sender.socket.sendall(b"POST / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n\x0b%b\x1c\r" % oru(1).encode())
    assert (sender.reply(), gateway.kafka.messages) == (None, [])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mllp_host": "0.0.0.0"}, "needs --mllp-client-ca-file or --mllp-senders"),
        ({"mllp_host": "0.0.0.0", "mllp_cert_file": __file__}, "needs --mllp-client-ca-file"),
        ({"mllp_host": "0.0.0.0", "mllp_senders": "0.0.0.0/0"}, "not every address"),
        ({"http_host": "0.0.0.0"}, "needs credentials"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"facilities": "north"}, "FACILITY=SITE"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused_before_anything_is_bound(options, cause):
    with pytest.raises(CoverwatchError, match=cause):
        GatewaySettings.load(**options)


def test_mllp_takes_only_listed_senders(start):
    assert start(mllp_senders="127.0.0.9").connect().code(oru(1)) is None
    assert start(mllp_senders="127.0.0.9, 127.0.0.0/30").connect().code(oru(1)) == "AA"


def test_mllp_takes_only_its_own_authority_s_certificates(start, certificates, tmp_path):
    files = {"mllp_cert_file": certificates.cert, "mllp_key_file": certificates.key}
    gateway = start(mllp_client_ca_file=certificates.ca, **files)

    def code(own):
        tls = ssl.create_default_context(cafile=certificates.ca)
        if own:
            tls.load_cert_chain(own.cert, own.key)
        try:
            with gateway.connect(tls) as sender:
                return sender.code(oru(1))
        except (ssl.SSLError, ConnectionError):
            return None

    assert [code(own) for own in (None, Certificates(tmp_path), certificates)] == [None, None, "AA"]


def test_fhir_over_http(start):
    gateway = start(read_token=READ, write_token=WRITE)
    web = gateway.web
    assert web.post("/fhir", json=observation(1), auth=("", READ)).json()["issue"][0]["code"] == "login"
    web.auth = "", WRITE
    assert web.put("/sites/north/fhir/Observation/1", json=observation(1)).status_code == 200
    assert web.post("/fhir", content=gzip.compress(ndjson(observation(1), observation(2)))).status_code == 200
    assert [key.partition(":")[0] for _, key, _ in gateway.kafka.messages] == ["north", "default", "default"]

    entries = observation(3), observation(4, unit="kg"), observation(5, code="29463-7")
    answer = Bundle.model_validate(web.post("/fhir", json=bundle("batch", *entries)).json())
    assert (answer.type, [each.response.status[:3] for each in answer.entry]) == (
        "batch-response",
        ["200", "422", "200"],
    )
    for body, status in [
        (ndjson(bundle("transaction", *entries)), 422),
        (ndjson(observation(1, unit="kg")), 422),
        (b"<Observation/>", 400),
        (b"[" * 1_000, 413),
        (iter([b" " * (1 << 20)] * 17), 413),
    ]:
        response = web.post("/fhir", content=body)
        assert (response.status_code, response.headers["Content-Type"]) == (status, "application/fhir+json")
        assert OperationOutcome.model_validate(response.json()).issue[0].severity == "error"
    assert len(gateway.kafka.messages) == 4

    assert web.get("/unmapped").status_code == 401
    web.auth = "", READ
    [listed] = web.get("/unmapped").json()["codes"]
    assert listed == {"system": "http://loinc.org", "code": "29463-7", "display": "", "count": 2}
    assert 'coverwatch_gateway_values_total{form="fhir"} 4.0' in web.get("/metrics").text


def test_own_messages_over_http(start):
    gateway = start()
    reading = {"stay_id": 1, "time": iso(1), "values": {"HR": 80, "mood": 3}}
    lines = (
        reading,
        {"stay_id": "1", "label": "no_sepsis"},
        reading | {"time": iso(10**5)},
        {"type": "discharge"},
    )
    response = gateway.web.post("/messages", content=ndjson(*lines))
    answer = response.json()
    assert (response.status_code, answer["accepted"], answer["refused"]) == (422, 2, 2)
    problems = [(each["where"], each["reason"]) for each in answer["problems"]]
    assert problems == [("line 3", "time"), ("line 4", "malformed"), ("line 1", "unmapped")]
    assert [message[:2] for message in gateway.kafka.messages] == [("observations", "1"), ("labels", "1")]


def test_the_limits_on_rate_and_backlog(start, monkeypatch):
    web = start(max_rate=0.1).web
    responses = [web.post("/fhir", json=observation(1)) for _ in range(4)]
    assert responses[0].status_code == 200
    assert any(each.status_code == 429 and 1 <= int(each.headers["Retry-After"]) <= 10 for each in responses)

    monkeypatch.setattr(desks, "MAX_BACKLOG_BYTES", 1_000)
    gateway = start()
    sender = gateway.connect()
    assert gateway.web.post("/fhir", content=ndjson(*[observation(1)] * 9)).status_code == 429
    assert [sender.code(oru(1, *[obx(80)] * count)) for count in (99, 1)] == ["AR", "AA"]


def test_the_feed_side_loads_neither_torch_nor_polars():
    code = "import sys, coverwatch.web.gateway; print({'torch', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
