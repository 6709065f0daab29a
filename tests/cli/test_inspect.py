import json

import pytest
from click.testing import CliRunner

from coverwatch.cli.inspect import inspect


@pytest.fixture
def table(tmp_path):
    file = tmp_path / "ward.csv"
    file.write_text(
        "stay_id,hour,hr,Temp (F),etco2,\x1b[2JMood,hospital,label\n"
        "patient-x,0,80,98.6,35,1,7,died\npatient-x,1,999,,,1,7,died\npatient-y,0,90,,,1,8,survived\n"
    )
    return str(file)


def test_it_shows_what_was_read_converted_dropped_and_missed(table):
    output = CliRunner().invoke(inspect, [table], color=True, catch_exceptions=False).output
    for line in (
        "Read as your own table: 2 stays of 2 patients, 3 hours",
        "died 1; survived 1",
        "Converted: temperature from F 1",
        "Impossible values dropped: heart_rate 1",
        "Unknown columns, not used: ?[2JMood",
        "The sepsis model expects, but will not get: spo2, systolic_bp",
    ):
        assert line in output
    assert "patient-x" not in output


def test_json_with_the_data_options(table):
    result = CliRunner().invoke(inspect, [table, "--json", "--hospital", "8", "--site-by", "hospital"])
    found = json.loads(result.stdout)
    assert (found["groups"]["site"], found["variables"]["heart_rate"]["median"]) == ({"hospital-8": 1}, 90)
    assert "temperature" in found["model"]["missing"]
