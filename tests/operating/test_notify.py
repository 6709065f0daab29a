import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from coverwatch.consumers.notify import courier
from coverwatch.consumers.notify.ledger import Ledger, standings
from coverwatch.consumers.notify.payloads import Payloads
from coverwatch.consumers.notify.receivers import Receiver, read_receivers
from coverwatch.errors import CoverwatchError
from coverwatch.state.redis_meta import Meta, Stamp
from coverwatch.state.redis_store import RedisStore
from coverwatch.streaming.incidents import Incidents
from tests.operating.hospital import HOSTILE, Hospital
from tests.servers.process import free_ports, wait_for


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    for name in ("POLL_SECONDS", "MAX_BACKOFF_SECONDS"):
        monkeypatch.setattr(courier, name, 0.02)


@contextmanager
def notifying(hospital, **receivers):
    named = {name: Receiver(url=each) if isinstance(each, str) else each for name, each in receivers.items()}
    stop, payloads = threading.Event(), Payloads(hospital.settings.namespace, "https://watch.example.org/")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(courier.notify, named, hospital.client, payloads, stop)
        try:
            wait_for(lambda: running.done() or named.keys() <= standing(hospital).keys(), "a first round")
            yield
        finally:
            stop.set()
        running.result()


def standing(hospital):
    return standings(hospital.client, hospital.settings.namespace)


def ids(alerts):
    return [alert["id"] if isinstance(alert, dict) else alert.id for alert in alerts]


def test_a_new_receiver_hears_of_open_incidents_and_all_later_ones(hospital, listen):
    hospital.find("north"), hospital.find("north", firing=False)
    alerts, hook = [hospital.find("south")], listen()
    with notifying(hospital, hook=Receiver(url=hook.url, token="open-sesame")):
        alerts += [hospital.find("south", firing=False), hospital.find("north")]
        assert hook.accepted(3) == [alert.model_dump(mode="json") for alert in alerts]
    assert hook.calls[0].headers["Authorization"] == "Bearer open-sesame"


def test_one_that_is_down_misses_nothing_through_a_restart_and_holds_up_no_other(hospital, listen):
    up, down = listen(), listen()
    down.answer = lambda call: (503, {})
    with notifying(hospital, up=up.url, down=down.url):
        alerts = [hospital.find("north"), hospital.find("north", firing=False)]
        up.accepted(2)
        wait_for(lambda: len(down.calls) > 1 and standing(hospital)["down"].waiting == 2, "retries")
        assert standing(hospital)["down"].error == "it answered 503"
    alerts += [hospital.find("south"), hospital.find("south", firing=False)]  # with no notifier running
    down.answer = lambda call: (200, {})
    with notifying(hospital, up=up.url, down=down.url):
        assert ids(down.accepted(4)) == ids(up.accepted(4)) == ids(alerts)
        wait_for(lambda: standing(hospital)["down"].error is None, "the recovery to be noted")
    resends = {call.headers["Idempotency-Key"] for call in down.calls if call.body["id"] == alerts[0].id}
    assert len(resends) == 1
    assert len({call.headers["Idempotency-Key"] for call in up.calls}) == len(up.calls) == 4


def test_one_that_hangs_holds_up_no_other(hospital, listen):
    up, slow, release = listen(), listen(), threading.Event()
    slow.answer = lambda call: release.wait(120) and (200, {})
    with notifying(hospital, slow=slow.url, up=up.url):
        hospital.find("north"), hospital.find("south")
        up.accepted(2)
        assert not slow.calls
        release.set()
        slow.accepted(2)


def test_an_alert_that_is_refused_holds_up_only_its_own_incident(hospital, listen):
    hook = listen()
    hook.answer = lambda call: (400 if call.body["id"] == "north/coverage_gap/1/firing" else 200, {})
    with notifying(hospital, hook=hook.url):
        stuck = [hospital.find("north"), hospital.find("north", firing=False)]
        other = [hospital.find("south")]
        assert ids(hook.accepted(1)) == ids(other)
        hook.answer = lambda call: (200, {})
        assert ids(hook.accepted(3)) == ids(other + stuck)


def test_two_notifiers_send_each_alert_once(hospital, listen):
    hook = listen()
    hook.answer = lambda call: time.sleep(0.05) or (200, {})
    with notifying(hospital, hook=hook.url), notifying(hospital, hook=hook.url):
        alerts = [hospital.find(f"site {n}") for n in range(5)]
        hook.accepted(5)
    assert ids(hook.accepted(5)) == ids(alerts)


def test_retry_after_is_obeyed(hospital, listen):
    busy, other = listen(), listen()
    busy.answer, other.answer = lambda call: (429, {"Retry-After": "600"}), lambda call: (500, {})
    hospital.find("north")
    with notifying(hospital, busy=busy.url, other=other.url):
        wait_for(lambda: len(other.calls) > 5, "retries elsewhere")
    assert len(busy.calls) == 1


def test_redirects_are_not_followed_and_secrets_stay_out_of_the_log(hospital, listen, caplog):
    caplog.set_level(logging.DEBUG)
    moved, elsewhere, fine = listen(), listen(), listen()
    moved.answer = lambda call: (307, {"Location": f"{elsewhere.url}/SECRET"})
    closed = f"http://user:SECRET@127.0.0.1:{free_ports(1)[0]}/SECRET?key=SECRET"
    hospital.find("north")
    with notifying(hospital, moved=f"{moved.url}/SECRET", closed=closed, fine=f"{fine.url}/SECRET"):
        fine.accepted(1)
    assert moved.calls
    assert not elsewhere.calls
    assert "307, and redirects are not followed" in caplog.text
    assert "closed: it cannot be reached" in caplog.text
    assert "SECRET" not in caplog.text + repr(standing(hospital))


def test_it_outlasts_redis(own_redis, namespace, listen, caplog):
    hospital, hook = Hospital(own_redis, namespace), listen()
    with notifying(hospital, hook=hook.url):
        own_redis.kill()
        wait_for(lambda: "Redis failed" in caplog.text, "the outage to be noticed")
        own_redis.start()
        alert = hospital.find("north")
        assert ids(hook.accepted(1)) == [alert.id]


def test_a_receiver_gets_only_its_sites_and_kinds(hospital, listen):
    hook = listen()
    with notifying(hospital, hook=Receiver(url=hook.url, sites=["north"], kinds=["feed_silent"])):
        hospital.find("north"), hospital.find("south", "feed_silent")
        wanted = hospital.find("north", "feed_silent")
        assert ids(hook.accepted(1)) == [wanted.id]


def test_a_feeds_text_stays_text_in_slack(hospital, listen):
    slack = listen()
    hospital.find(HOSTILE)
    with notifying(hospital, slack=Receiver(url=slack.url, format="slack")):
        [body] = slack.accepted(1)
    _, section, context = body["blocks"]
    assert body["text"] == "Coverwatch FIRING: coverage gap"
    assert section["text"]["type"] == "plain_text"
    assert "&lt;!channel&gt; &amp;" in section["text"]["text"]
    link = context["elements"][1]["text"]
    assert link.startswith("<https://watch.example.org/incident?id=%3Cimg")
    assert json.dumps(body).count("<") == link.count("|") == 1


def test_alertmanager_is_reminded_until_the_incident_resolves(hospital, listen, monkeypatch):
    monkeypatch.setattr(courier, "KEEP_ALIVE_SECONDS", 0)
    manager = listen()
    hospital.find("north")
    with notifying(hospital, manager=Receiver(url=f"{manager.url}/", format="alertmanager")):
        [first], _, [third], *_ = manager.accepted(3)
        hospital.find("north", firing=False)
        wait_for(lambda: ended(manager.calls[-1].body[0]), "the resolution")
    [last] = manager.calls[-1].body
    assert {call.path for call in manager.calls} == {"/api/v2/alerts"}
    assert first["labels"] == third["labels"] == last["labels"]
    assert first["labels"]["alertname"] == "CoverwatchCoverageGap"
    assert third["endsAt"] > first["endsAt"]
    assert not ended(first)


def ended(alert):
    return datetime.fromisoformat(alert["endsAt"]) <= datetime.now(UTC)


def back_up(hospital):
    """Returns a function that restores this moment, and one that then does what a worker would."""
    client, namespace = hospital.client, hospital.settings.namespace
    dumps = {key: client.dump(key) for key in client.keys(f"{namespace}:*")}

    def restore():
        client.delete(*client.keys(f"{namespace}:*"))
        for key, dump in dumps.items():
            client.restore(key, 0, dump)
        hospital.store = RedisStore(client, namespace)

    return restore, lambda: Meta(client, namespace).renew_if_behind(Stamp(0, 10**6))


def delivered(ledger):
    ledger.settle(owed := ledger.owed())
    return owed


def test_after_a_restore_a_receiver_is_brought_into_line(hospital):
    ledger, standby = (Ledger(hospital.client, hospital.settings.namespace, "hook") for _ in range(2))
    hospital.open_site("south"), hospital.find("north"), delivered(ledger)
    restore, renew = back_up(hospital)
    hospital.find("north", firing=False), hospital.find("south")
    assert (len(delivered(ledger)), standby.owed()) == (2, [])

    restore()
    assert delivered(ledger) == []
    generation = renew()
    owed = ledger.owed()
    assert [(each.id, each.status) for each in owed] == [
        (f"south/coverage_gap/1/withdrawn@{generation}", "resolved"),
        (f"north/coverage_gap/1/firing@{generation}", "firing"),
    ]
    assert Ledger(hospital.client, hospital.settings.namespace, "hook").owed() == owed  # after a restart
    ledger.settle(owed)
    assert standby.owed() == []
    anew = [hospital.find("south"), hospital.find("north", firing=False)]
    assert (delivered(ledger), ledger.owed()) == (anew, [])


def test_the_ledger_forgets_incidents_that_have_expired(hospital):
    ledger = Ledger(hospital.client, hospital.settings.namespace, "hook")
    alert = hospital.find("north")
    ledger.settle(ledger.owed())
    [key] = hospital.client.keys(f"{hospital.settings.namespace}:*:had:hook")
    assert hospital.client.scard(key) == 2
    hospital.store.edit(lambda: Incidents(hospital.store).table.delete([alert.incident]))
    assert (ledger.owed(), hospital.client.scard(key)) == ([], 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no receiver"),
        ("[a]\nurl = 'ftp://127.0.0.1/SECRET'", "a.url: expected an http"),
        ("[a]\nurl = 'http://127.0.0.1:SECRET/'", "a.url: expected an http"),
        ("[a]\nurl = 'http://127.0.0.1/SECRET'\nformat = 'teams'", "a.format"),
        ("[a]\nurl = 'http://127.0.0.1/'\ntoken = 'a SECRET'", "without spaces"),
        ("[a]\nulr = 'http://127.0.0.1/SECRET'", "a.ulr"),
        ("url = SECRET", "not valid TOML"),
    ],
)
def test_a_faulty_file_of_receivers_is_refused_without_its_secrets(tmp_path, text, cause):
    (file := tmp_path / "receivers.toml").write_text(text)
    with pytest.raises(CoverwatchError, match=cause) as refused:
        read_receivers(file, {"webhook": None})
    assert "SECRET" not in str(refused.value)
