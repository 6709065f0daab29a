"""``calibrate``, then ``serve`` on messages that carry a model's outputs."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from coverwatch import Discharge, Label, Monitor, Observation
from coverwatch.cli.calibrate import calibrate


def synthetic_scores(stays, seed):
    rng = np.random.default_rng(seed)
    died = np.repeat(rng.random(stays) < 0.3, 3)
    return pl.DataFrame(
        {
            "stay_id": np.repeat([f"s{stay}" for stay in range(stays)], 3),
            "hour": np.tile(range(3), stays),
            "p_died": (risk := 1 / (1 + np.exp(1 - 2 * died - rng.standard_normal(len(died))))),
            "p_survived": 1 - risk,
            "label": np.where(died, "died", "survived"),
        }
    )


@pytest.mark.parametrize("frozen", [True, False])
def test_a_calibrated_model_is_served_as_it_is_monitored_in_process(deploy, tmp_path, frozen):
    table, folder = tmp_path / "scores.csv", tmp_path / "model"
    synthetic_scores(200, seed=0).write_csv(table)
    result = CliRunner().invoke(calibrate, [str(table), "--score", "aps", "--out", str(folder)])
    assert result.exit_code == 0, result.output

    readings, labels = [], []
    for stay, hour, risk, _, label in synthetic_scores(40, seed=1).iter_rows():
        readings.append(Observation(stay_id=stay, hour=hour, outputs={"died": risk}))
        if hour == 2:
            readings.append(Discharge(stay_id=stay))
            labels.append(Label(stay_id=stay, label=label))
    deployment = deploy(model=folder, frozen=frozen)
    with deployment.serving():
        for topic, messages in (("observations", readings), ("labels", labels)):
            for message in messages:
                deployment.send(topic, message.model_dump(mode="json", exclude_none=True))
            deployment.drain()

    monitor = Monitor(folder, frozen=frozen)
    expected = {each.id: each.prediction_set for each in monitor.process(readings).predictions}
    monitor.process(labels)
    served = deployment.messages("predictions")
    assert {id_: each["prediction_set"] for id_, each in served.items()} == expected
    assert deployment.status("default").classes == monitor.status().classes
    assert (len(served), deployment.status("default").labelled_stays) == (120, 40)
