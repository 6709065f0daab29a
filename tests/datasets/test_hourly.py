import numpy as np
import polars as pl
import pytest

from coverwatch.datasets.hourly import hourly_cohort
from coverwatch.datasets.readings import SCHEMA, Tally
from coverwatch.streaming.merging import Merger

VARIABLES = ("heart_rate", "base_excess", "lactate")


@pytest.mark.parametrize("seed", range(5))
def test_files_merge_exactly_as_live_readings_do(seed):
    rng, size = np.random.default_rng(seed), 600
    seconds = rng.integers(-20, 100, size) * rng.choice([1, 20, 200], size)  # history, ties and lone readings
    names = rng.choice(VARIABLES, size, p=[0.8, 0.17, 0.03])
    columns = rng.integers(3, size=size), names, seconds, seconds, rng.normal(0, 9, size)
    readings = pl.DataFrame(dict(zip(SCHEMA, columns, strict=True))).cast(SCHEMA)
    cohort = hourly_cohort("ward", pl.DataFrame({"stay_id": list("abc")}), readings, Tally())

    merger, live = Merger(VARIABLES), {}
    for stay, name, second, _, value in readings.iter_rows():
        hour = max(second // 3600, 0)
        row = np.array([value if other == name else np.nan for other in VARIABLES], np.float32)
        live[stay, hour] = merger.add(live.get((stay, hour), b""), row.tobytes(), second - 3600 * hour)
    stays = np.repeat(range(3), cohort.lengths).tolist()
    assert list(zip(stays, cohort.hours.tolist(), strict=True)) == sorted(live)
    expected = [np.frombuffer(merger.reduce(live[key]), np.float32) for key in sorted(live)]
    np.testing.assert_array_equal(cohort.values, expected)
