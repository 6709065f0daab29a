from dataclasses import replace

import polars as pl
import pytest

from tests.simulation.streams import timeline, with_traits

COHORT = with_traits(4_000)


def sides(stream):
    before = stream.admitted < stream.episodes[0].begins
    return stream.cohort.stays.filter(before), stream.cohort.stays.filter(~before)


def test_a_switch_uses_every_stay_of_both_sides_once():
    before, after = sides(stream := timeline(COHORT, "switch Region from=midwest to=South, Far West"))
    assert (set(before["region"]), set(after["region"])) == ({"Midwest"}, {"South", "Far West"})
    assert (len(before), len(after), stream.left_out) == (2_000, 1_800, 200)
    assert stream.cohort.stays["stay_id"].is_unique().all()
    # The file's own order, South and then Far West, would have been a second shift.
    assert (after["region"].head(400) == "South").mean() == pytest.approx(1_000 / 1_800, abs=0.08)


@pytest.mark.parametrize(
    ("shift", "new"),
    [
        ("switch age to=80+", pl.col("age") >= 80),
        ("switch age from=18-64", pl.col("age") >= 65),
        ("switch teaching to=yes", pl.col("teaching")),
        ("switch teaching from=TRUE", ~pl.col("teaching")),
        ("switch unit to=surgical at=3d", pl.col("unit") == "surgical"),
    ],
)
def test_a_side_that_is_left_out_is_everyone_else(shift, new):
    before, after = sides(timeline(COHORT, shift))
    assert (before.select(new.any()).item(), after.select(new.all()).item()) == (False, True)


def test_a_moment_that_is_given_shortens_the_stream_to_fit():
    before, after = sides(timeline(COHORT, "switch region from=Midwest to=South at=50%"))
    assert (len(before), len(after)) == (pytest.approx(1_000, abs=1), 1_000)


def test_a_gradual_switch_ramps_and_a_passing_one_ends():
    stays = timeline(COHORT, "switch unit to=surgical at=20% over=40% until=80%").cohort.stays
    shares = [(part["unit"] == "surgical").mean() for part in stays.iter_slices(len(stays) // 5 + 1)]
    assert shares == pytest.approx([0, 0.25, 0.75, 1, 0], abs=0.06)


def test_prevalence_combines_with_a_switch():
    stream = timeline(COHORT, "prevalence sepsis to=50%", "switch region from=Midwest to=South")
    before, after = sides(stream)
    assert stream.episodes[0].begins == stream.episodes[1].begins
    assert (set(before["region"]), set(after["region"])) == ({"Midwest"}, {"South"})
    shares = [(side["label"] == "sepsis").mean() for side in (before, after)]
    assert shares == pytest.approx([0.2, 0.5], abs=0.06)


def test_a_switch_between_sites_is_seen_by_one_site():
    by_region = replace(COHORT, stays=COHORT.stays.with_columns(site=pl.col("region").fill_null("none")))
    assert timeline(by_region, "switch region to=South").cohort.stays["site"].n_unique() == 1
    assert timeline(by_region, "switch age to=80+").cohort.stays["site"].n_unique() == 4
