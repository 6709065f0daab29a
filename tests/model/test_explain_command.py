import json

import pytest
from click.testing import CliRunner

from coverwatch import Monitor
from coverwatch.cli.explain import explain
from coverwatch.errors import CoverwatchError

READINGS = {1: (88, 37.0), 2: (104, 38.1), 5: (131, 39.4), 6: (90, 37.2)}


@pytest.fixture
def data(tmp_path):
    rows = [f"{pulse}|{temperature}|{hour}|0" for hour, (pulse, temperature) in READINGS.items()]
    (tmp_path / "p7.psv").write_text("\n".join(["HR|Temp|ICULOS|SepsisLabel", *rows]))
    return tmp_path


def run(*arguments):
    return CliRunner().invoke(explain, list(map(str, arguments)), catch_exceptions=False)


def test_it_explains_what_the_monitor_predicted_for_that_hour(data):
    monitor = Monitor()
    for hour, (pulse, temperature) in READINGS.items():
        values = {"heart_rate": pulse, "temperature": temperature}
        monitor.observe("p7", values, f"2024-01-01T0{hour}:00Z", hour=hour)
    (issued,) = [each for each in monitor.views.stay("p7").hours if each.hour == 5]
    found = json.loads(run("p7", data, "--hour", 5, "--json").stdout)
    assert found["probabilities"] == pytest.approx(issued.probabilities, rel=1e-4)
    assert found | {"issued": issued.probabilities} == monitor.explain("p7", 5).model_dump()


@pytest.mark.parametrize(
    ("settings", "later", "caveat"),
    [
        ({}, lambda monitor: monitor.observe("a", {"lactate": 7}, "2024-01-04T01:30Z"), "have come"),
        ({}, lambda monitor: monitor.admit("a", "2024-01-01T00:00Z"), "the admission"),
        ({"temperature": 2}, lambda monitor: None, "temperature of 2"),
    ],
)
def test_an_explanation_says_when_it_is_not_of_what_was_issued(settings, later, caveat):
    monitor = Monitor(**settings)
    issued = [monitor.observe("a", {"HR": 90}, f"2024-01-04T0{hour}:00Z") for hour in range(4)]
    later(monitor)
    found = monitor.explain("a", 2, "no_sepsis")
    assert (found.hour, found.hours[-1].hour, found.class_name) == (2, 2, "no_sepsis")
    assert found.issued == pytest.approx(issued[2].probabilities)
    assert caveat in found.caveat


def test_labels_are_not_needed_and_measurements_are(tmp_path):
    (tmp_path / "own.csv").write_text("stay_id,hour,heart_rate,label\n1,0,80,died\n2,0,70,survived")
    assert "Hour 0" in run("1", tmp_path / "own.csv").stdout
    (tmp_path / "scores.csv").write_text("stay_id,hour,p_a,p_b,label\n1,0,0.3,0.7,a")
    with pytest.raises(CoverwatchError, match="a classifier's outputs"):
        run("1", tmp_path / "scores.csv")


def test_people_get_tables_in_clinical_units(data):
    text = run("p7", data).stdout
    for part in ("Hour 6: sepsis has probability", "37.2 Cel", "Grad-CAM", "Its 101 stays"):
        assert part in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["7"], "no stay '7'; its first is 'p7'"),
        (["p7", "--hour", 0], "from hour 1 to 6"),
        (["p7", "--class", "gout"], "unknown class"),
    ],
)
def test_what_is_not_there_is_named(data, arguments, cause):
    with pytest.raises(CoverwatchError, match=cause):
        run(arguments[0], data, *arguments[1:])


def test_options_that_would_be_ignored_are_refused(data):
    assert "not both" in run("p7", data, "--namespace", "ward").stderr
    assert "need DATA" in run("p7", "--model", data).stderr
