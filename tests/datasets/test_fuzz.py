"""Damaged files are read, or refused with a reason. All are synthetic."""

import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coverwatch.datasets.read import read_cohort
from coverwatch.errors import CoverwatchError
from coverwatch.simulation.scenario import parse_shift

FILES = {
    "p000001.psv": b"HR|Temp|Age|ICULOS|SepsisLabel\n80|NaN|60|1|0\n95|38.2|60|2|1\n",
    "132539.txt": b"Time,Parameter,Value\n00:00,RecordID,132539\n00:00,Age,54\n00:07,HR,73\n01:37,pH,7.3\n",
    "times.csv": b"stay_id,time,heart_rate\n1,2020-01-01T01:00Z,80\n2,2020-01-01T02:00Z,91\n",
    "hours.csv": b"stay_id,hour,heart_rate,age,label,onset_hour\n1,0,80,50,sepsis,2\n1,1,85,50,sepsis,2\n",
    "long.csv": b"stay_id,hour,variable,value\n1,0,heart_rate,80\n1,1,lactate,2.5\n",
    "scores.csv": b"stay_id,hour,p_a,p_b,label\n1,0,0.3,0.7,a\n2,0,0.6,0.4,b\n",
}
DEBRIS = [b"", b"\n", b"\r", b" ", b"\0", b"\xff", b"9" * 25, *b'| , : " - . -1 1e400 NaN'.split()]
WORDS = """bias noise outage prevalence label_delay heart_rate sepsis by=15 by=14d by=inf sd=3 to=20%
    at=5d at=nan% at=1e400d until=40% over= = ' " """

seeded = settings(max_examples=60, deadline=None, derandomize=True)


@pytest.mark.parametrize("name", FILES)
@seeded
@given(damage=st.lists(st.tuples(st.integers(0, 99), st.sampled_from(DEBRIS)), max_size=3))
def test_a_damaged_file(tmp_path_factory, name, damage):
    pieces = re.split(rb"([|,\n])", FILES[name])
    for position, debris in damage:
        pieces[position % len(pieces)] = debris
    (file := tmp_path_factory.mktemp("fuzz") / name).write_bytes(b"".join(pieces))
    with suppress(*[CoverwatchError] * bool(damage)):
        cohort = read_cohort(file)
        assert len(cohort.values) == len(cohort.hours) == cohort.offsets[-1] > 0


@settings(seeded, max_examples=500)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=4).map(" ".join))
def test_a_damaged_shift(text):
    with suppress(CoverwatchError):
        assert parse_shift(text).describe()
