import pytest
from click.testing import CliRunner

from coverwatch.cli.train import train
from coverwatch.errors import CoverwatchError
from coverwatch.model.folder import Model
from tests.model.toy import make_stays


@pytest.fixture
def ward(tmp_path):
    folder = tmp_path / "ward"
    folder.mkdir()
    for number, stay in enumerate(make_stays(80)):
        rows = [f"{row[0]}|{row[1]}|calm|{t + 1}|{abs(stay.classes[t])}" for t, row in enumerate(stay.values)]
        (folder / f"p{number}.psv").write_text("\n".join(["HR|Temp|Mood|ICULOS|SepsisLabel", *rows]))
    return folder


def run(*arguments):
    return CliRunner().invoke(train, [*map(str, arguments), "--epochs", "1"], catch_exceptions=False)


def test_excluded_stays_leave_no_trace_in_the_model(ward, tmp_path):
    result = run(ward, "--task", "sepsis", "--out", tmp_path / "excluded", "--exclude", "*9")
    assert result.exit_code == 0
    for line in ("Held out 8 stays", "Unknown columns, not used: Mood", "Training: "):
        assert line in result.stderr
    for file in ward.glob("*9.psv"):
        file.unlink()
    run(ward, "--out", tmp_path / "deleted")
    assert Model.load(tmp_path / "excluded").version == Model.load(tmp_path / "deleted").version


def test_a_users_task_and_labels_are_what_the_model_predicts(ward, tmp_path):
    (tmp_path / "task.toml").write_text(
        'name = "delirium"\nclasses = ["clear", "confused"]\nnegative = "clear"'
    )
    (tmp_path / "labels.csv").write_text("stay_id,label\n" + "".join(f"p{n},{n % 2}\n" for n in range(70)))
    result = run(
        ward, "--task", tmp_path / "task.toml", "--labels", tmp_path / "labels.csv", "--out", tmp_path / "m"
    )
    assert "Stays without a label: 10" in result.stderr
    assert Model.load(tmp_path / "m").task.classes == ("clear", "confused")


@pytest.mark.parametrize(("out", "cause"), [(".", "holds no model"), ("p1.psv/model", "is a file")])
def test_the_destination_is_checked_before_the_data_are_read(ward, out, cause):
    with pytest.raises(CoverwatchError, match=cause):
        run(ward / "absent", "--out", ward / out)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--task", "gout"], "the tasks are sepsis"),
        (["--task", "mortality"], "no labels for mortality"),
        (["--region", "West"], "does not give each stay's region"),
        (["--exclude", "9"], "matches no stay"),
        (["--exclude", "*"], "leaves no stay"),
        (["--exclude", "p??"], "10 labelled patients"),
    ],
)
def test_a_bad_option_is_an_error_and_writes_nothing(ward, tmp_path, options, cause):
    with pytest.raises(CoverwatchError, match=cause):
        run(ward, "--out", tmp_path / "model", *options)
    assert not (tmp_path / "model").exists()
