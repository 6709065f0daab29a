"""The operator's side of a real service, from Kafka to the terminal and a webhook."""

import json
import subprocess
import sys
import time

from tests.operating.hospital import outputs_model
from tests.servers.process import wait_for

HOUR = 3_600


def addresses(deployment, *names):
    return [
        part for name in (*names, "redis", "namespace") for part in (f"--{name}", deployment.options[name])
    ]


def test_late_labels_end_in_a_webhook_call(deploy, listen, run, tmp_path):
    outputs_model(onset_window=(0, 3)).save(tmp_path / "model")
    deployment, hook = deploy(model=tmp_path / "model", alpha=0.15), listen()
    command = [sys.executable, "-m", "coverwatch", "notify", "--webhook", hook.url, *addresses(deployment)]
    notifier = deployment.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    deployment.callback(notifier.kill)
    stays, began = [f"patient-{n}" for n in range(60)], int(time.time()) - 200 * HOUR
    with deployment.serving():
        for n, stay in enumerate(stays):  # The model takes them all for well.
            reading = {"stay_id": stay, "site": "north", "time": began + n * HOUR}
            deployment.send("observations", reading | {"outputs": {"well": 0.95, "ill": 0.05}})
            deployment.send("observations", reading | {"type": "discharge"})
        deployment.drain()
        assert not deployment.messages("alerts")
        for stay in stays:
            deployment.send("labels", {"stay_id": stay, "label": "ill", "onset_hour": 0})
        deployment.drain()
        [alert] = hook.accepted(1)

        def status():
            return json.loads(run("status", "--json", *addresses(deployment))[1])

        caught_up = {"labels": 0, "observations": 0, "outcomes": 0}
        wait_for(lambda: status()["health"]["progress"]["lag"] == caught_up, "the worker to report")
        [site] = status()["sites"]
    assert deployment.messages("alerts") == {alert["id"]: alert}
    assert (alert["kind"], alert["class_name"], alert["coverage"]) == ("coverage_gap", "ill", 0)
    assert (site["verdict"]["answer"], site["status"]["target"]) == ("No", 0.85)

    notifier.terminate()
    log = notifier.communicate(timeout=120)[1]
    assert notifier.returncode == 0
    assert [line["alert"] for line in map(json.loads, log.splitlines()) if "alert" in line] == [alert["id"]]
    assert "patient" not in log + json.dumps(alert)


def test_dead_letters_are_listed_and_sent_again_once(deploy, run, monkeypatch):
    deployment, sent = deploy(), (int(time.time()) // HOUR - 30) * HOUR
    options, topic = addresses(deployment, "kafka"), deployment.settings.topic("observations")
    reading = json.dumps({"stay_id": "s-1", "values": {"heart_rate": 90}}).encode()
    with deployment.serving():
        with monkeypatch.context() as fault:
            fault.setattr("coverwatch.streaming.stay.Stay.read", lambda *_: 1 / 0)
            deployment.producer.send(topic, reading, b"s-1", timestamp_ms=sent * 1000)
            deployment.send("observations", b'{"stay_id": "s-2", "\\u001b[2J": 1}', b"s-2")
            deployment.send("observations", b" " * 70_000, b"s-3")
            deployment.drain()
        code, listed = run("dead-letters", *options)
        assert (code, "waiting: 3" in listed, "internal error" in listed) == (0, True, True)
        assert "\x1b" not in listed
        assert "s-1" not in listed
        assert "no dead letter 'nope'" in run("dead-letters", "nope", "--resend", *options)[1]

        assert "Sent again: 1." in run("dead-letters", "--resend", "--reason", "INTERNAL", *options)[1]
        assert (
            "Sent again: 0. Sent before: 1."
            in run("dead-letters", "--resend", "--reason", "inter", *options)[1]
        )
        assert "too large: 1" in run("dead-letters", "--resend", "--reason", "the limit", *options)[1]
        deployment.drain()
    assert sum(deployment.ends("observations").values()) == 4
    [prediction] = deployment.messages("predictions").values()
    assert prediction["time"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(sent))
    letters = map(json.loads, run("dead-letters", "--json", *options)[1].splitlines())
    assert sorted(letter["resent"] for letter in letters) == [False, False, True]
