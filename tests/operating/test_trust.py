import pytest

from coverwatch.consumers import registry
from coverwatch.web.service_status import service_status
from coverwatch.web.trust import overall
from tests.operating.hospital import outputs_model

FINE = 500, 50


def judge(hospital, days):
    hospital.open_site("north")
    hospital.write_days("north", days)
    [site] = service_status(hospital.attach()).sites
    return site


@pytest.mark.parametrize(
    ("ill", "kind", "answer", "of_class"),
    [
        (FINE, None, "Yes", "On target"),
        ((50_000, 5_300), None, "Yes", "Near target"),
        ((500, 100), None, "In doubt", "Looks low"),
        ((20, 4), None, "Not known yet", "Too few to tell"),
        ((5, 2), None, "Not known yet", "Too few to tell"),
        ((3, 0), None, "Not known yet", "Too few to tell"),
        ((0, 0), None, "Not known yet", "No labels"),
        (FINE, "coverage_gap", "No", "Too low"),
        (FINE, "feed_silent", "No", "On target"),
        (FINE, "labels_stalled", "Not known", "On target"),
        (FINE, "set_size", "With care", "On target"),
        ((0, 0), "input_drift", "With care", "No labels"),
    ],
)
def test_a_site_is_trusted_only_if_its_rare_class_is(hospital, ill, kind, answer, of_class):
    if kind:
        hospital.find("north", kind)
    site = judge(hospital, {1: {0: FINE, 1: ill}})
    assert site.verdict.answer == answer
    assert {each.name: each.verdict.answer for each in site.classes}["ill"] == of_class


def test_nothing_is_trusted_while_the_workers_are_down(hospital, monkeypatch):
    monkeypatch.setattr(registry, "SILENT_SECONDS", -1)
    assert judge(hospital, {1: {0: FINE, 1: FINE}}).verdict.answer == "Not known"
    assert "No worker has reported" in service_status(hospital.attach()).faults[0]


@pytest.mark.parametrize(("low", "answer"), [(2, "Yes"), (3, "In doubt")])
def test_among_many_classes_a_few_may_look_low_by_chance(new_hospital, low, answer):
    hospital = new_hospital(outputs_model([f"c{k}" for k in range(40)], None))
    site = judge(hospital, {1: {k: (500, 70) if k >= 40 - low else FINE for k in range(40)}})
    assert (site.verdict.answer, site.classes[0].verdict.answer) == (answer, "Looks low")


@pytest.mark.parametrize(("stays_a_day", "days"), [(500, 7), (50, 20), (2, 90)])
def test_recent_is_longer_at_a_small_site_and_waits_for_late_labels(hospital, stays_a_day, days):
    site = judge(hospital, {ago: {0: (stays_a_day, 0)} if ago > 120 else {} for ago in range(300)})
    assert site.recent.classes["well"].stays == stays_a_day * days
    assert (site.recent.last_day - site.recent.first_day).days + 1 == days
    assert (site.recent.stays, site.recent.mean_set_size) == (70, 1.4)


def test_the_first_screen_does_not_speak_for_sites_whose_figures_it_has_not_read(hospital):
    site = judge(hospital, {1: {0: FINE, 1: FINE}})
    assert overall({"north": None, "south": None}, [site]).answer == "Yes, at the sites on this page"
    assert overall({"north": None, "south": "doubt"}, [site]).answer == "In doubt at 1 or more of 2 sites"
