import re
from pathlib import Path

import pytest

from coverwatch.cli.options import SHIFTS_HELP
from coverwatch.errors import CoverwatchError
from coverwatch.schema.times import DAY
from coverwatch.simulation.scenario import KINDS, Scenario, parse_shift
from tests.simulation.streams import timeline, with_traits

COHORT = with_traits(100)
FILE = """
label-delay = "3d"
label_loss = "30%"
seed = 4

[[shift]]
kind = "switch"
trait = "hospital"
to = [73, 264]
at = "40%"

[[shift]]
Kind = "Wrong-Unit"
variables = "Glucose"
as = "mmol/L"
over = "2d"
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_says_what_flags_do_and_a_flag_beats_it(tmp_path, encoding, newline):
    (path := tmp_path / "scenario.toml").write_text(FILE, encoding, newline=newline)
    flags = ["switch hospital to=73,264 at=40%", "wrong_unit glucose as=mmol/L over=2d", "missing HR"]
    expected = Scenario.of(shift=flags, label_delay=3 * DAY, label_loss=0.3, seed=0)
    assert Scenario.of(path, flags[2:], seed=0, label_delay=None) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[shift]]\ntrait = 'age'", "not a kind of shift"),
        ("[shift]\nkind = 'bias'\nvariables = 'HR'", "by: Field required"),
        ("shift = ['missing HR']", "must be a \\[\\[shift\\]\\] table"),
        ("[[shift]]\nkind = 'outage'\nat = 0.5", "or a share of the stream like 40%"),
        ("label_delay = 24", "not a duration"),
        ("shifts = []", "shifts"),
        ("seed = ", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, cause):
    (path := tmp_path / "scenario.toml").write_text(text)
    with pytest.raises(CoverwatchError, match=f"scenario.toml: .*{cause}"):
        Scenario.of(path)


@pytest.mark.parametrize(
    ("shift", "cause"),
    [
        ("", "the kinds are switch, "),
        ("bias HR by=1 by=2", "gives by twice"),
        ("bias HR size=2", "no setting 'size'"),
        ("bias HR by=nan", "finite"),
        ("bias hart_rate by=2", "did you mean heart_rate?"),
        ("bias age by=2", "switch on it instead"),
        ("missing glucose", "the model gets no glucose"),
        ("missing 'HR", "not closed"),
        ("outage now", "'now' is not a setting"),
        ("outage at=0", "no reading at all"),
        ("rarer keep=25", "less than or equal to 1"),
        ("wrong_unit HR", "with as="),
        ("wrong_unit HR as=kg", "cannot be converted"),
        ("wrong_unit HR as=bpm", "already has"),
        ("missing HR at=50", "a share of the stream like 40%"),
        ("missing HR at=150%", "at most 100%"),
        ("missing HR at=30d", "after the stays have run out"),
        ("missing HR at=60% until=50%", "end before it begins"),
        ("switch hospital to=73", "but not its hospital"),
        ("switch region", "Midwest (50), South (25), Far West (20)"),
        ("switch region to=Mars", "no stay has the region 'Mars'"),
        ("switch region from=South to=south", "overlap"),
        ("switch region to=South at=30d", "after the stays have run out"),
        ("switch age to=old", "not an age band"),
        ("switch age to=120+", "no stay to switch to"),
        ("prevalence flu to=10%", "no stay has the label 'flu'"),
        ("prevalence sepsis,no_sepsis to=10%", "no stays for a time when"),
    ],
)
def test_a_bad_shift_names_its_cause(shift, cause):
    with pytest.raises(CoverwatchError, match=re.escape(cause)):
        timeline(COHORT, shift)


def test_the_help_and_the_manual_show_every_kind_with_an_example_that_parses(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "shifts.md").read_text()
    for examples in (
        re.findall(r"^  (\S+(?: \S+)*)", SHIFTS_HELP, re.M),
        re.findall(r"^\| `(\w+ .*?)` \|", manual, re.M),
    ):
        assert {parse_shift(example).kind for example in examples} == set(KINDS)
    (path := tmp_path / "scenario.toml").write_text(re.findall(r"```toml\n(.*?)```", manual, re.S)[0])
    assert len(Scenario.of(path).shifts) == 2
