import re
from pathlib import Path

import pytest

from coverwatch.consumers.settings import Settings
from coverwatch.errors import CoverwatchError
from coverwatch.streaming.policy import Policy


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "coverwatch.toml"
    config.write_text(
        '\ufeffalpha = 0.3\npartitions = 3\nnamespace = "file"\nkafka = ["a:1", "b:2"]', "utf-8"
    )
    monkeypatch.setenv("COVERWATCH_ALPHA", "0.2")
    monkeypatch.setenv("COVERWATCH_PARTITIONS", "2")
    settings = Settings.load(config, alpha=0.05, namespace=None)
    assert (settings.policy.alpha, settings.partitions, settings.namespace) == (0.05, 2, "file")
    assert settings.kafka == "a:1,b:2"


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("alpha: 0.1", "not valid TOML"),
        ("a = " + "[" * 5_000, "nested too deeply"),
        ("a." * 5_000 + "a = 1", "nested too deeply"),
        ("alpha = 2", "alpha"),
        ("kafka_tsl = true", "kafka_tsl"),
        ('kafka = "http://broker"', "expected host:port"),
        ('redis = "redis://:secret@host:port"', "expected redis://"),
        ('kafka_password = "secret"', "SASL needs all of"),
        ('kafka_ca_file = "absent.pem"', "kafka_ca_file"),
    ],
)
def test_a_bad_setting_is_named_without_its_secret(tmp_path, text, told):
    config = tmp_path / "coverwatch.toml"
    config.write_text(text)
    with pytest.raises(CoverwatchError, match=told) as refusal:
        Settings.load(config)
    assert "secret" not in str(refusal.value).replace(str(config), "")


def test_a_misspelt_variable_is_reported(monkeypatch, caplog):
    monkeypatch.setenv("COVERWATCH_KAFKA_TSL", "true")
    monkeypatch.setenv("COVERWATCH_DATA", "not a setting, and like none")
    Settings.load()
    assert caplog.messages == ["COVERWATCH_KAFKA_TSL is not a setting. Did you mean COVERWATCH_KAFKA_TLS?"]


def test_every_setting_is_documented():
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    documented = {name for page in pages for name in re.findall(r"`(\w+)`", page.read_text())}
    assert Settings.model_fields.keys() - Policy.model_fields.keys() - documented == set()


def test_one_file_has_a_table_for_each_other_command(tmp_path):
    class Gateway(Settings):
        table = "gateway"

    file = tmp_path / "settings.toml"
    file.write_text("partitions = 2\n[gateway]\npartitions = 3\n[dashboard]\nhttp_port = 1\n")
    assert (Settings.load(file).partitions, Gateway.load(file).partitions) == (2, 3)
    file.write_text("gateway = true")
    with pytest.raises(CoverwatchError, match="gateway must be a table"):
        Settings.load(file)
