"""The one invariant, which must hold after any faults, against a run of the same records without them."""

from collections import Counter, defaultdict

import numpy as np

from coverwatch.consumers.notify.ledger import Ledger
from coverwatch.schema.tasks import UNJUDGED
from tests.faults.stream import run_fault_free

ROUNDING = 1e-4
"""Of a probability. Batches of other sizes add up in another order, and so may tip a set at its threshold."""

SURE_INCIDENTS = {True: "coverage_gap", False: "calibration_drift"}
"""By ``frozen``. With learning, the other kinds depend on how soon thresholds came back from the site."""


def check(trial):
    deployment = trial.deployment
    expected = run_fault_free(trial.stream, trial.sent, deployment.settings.policy)
    # ``messages`` fails if two outputs share an id and differ by a byte.
    outputs = {name: deployment.messages(name) for name in ("predictions", "alerts", "dead-letters")}
    _generations(trial, outputs)
    predictions, alerts, letters = map(_standing, outputs.values())
    _predictions(trial, predictions, expected.predictions)
    _labels(trial, predictions, expected.statuses)
    _incidents(trial, alerts, expected.alerts)
    counted = deployment.store().counters().get("dead_letters", 0)
    assert len(letters) == counted == expected.refused, "a dead letter is lost or doubled"
    _logs(trial)


def _standing(messages):
    """By first id, the highest generation: what a reader of the JSON alone would keep."""
    ordered = sorted(messages.values(), key=lambda each: each["generation"])
    return {each["id"].removesuffix(f"@{each['generation']}"): each for each in ordered}


def _generations(trial, outputs):
    every = [each for messages in outputs.values() for each in messages.values()]
    generations = {each["generation"] for each in every} - {0}
    assert len(generations) == trial.restores, "a generation begins when Redis goes back, and only then"
    assert all(each["id"].endswith(f"@{each['generation']}") for each in every if each["generation"])


def _predictions(trial, issued, expected):
    def hours(predictions):
        return {(each["stay_id"], each["hour"]) for each in predictions.values()}

    assert hours(issued) == hours(expected) == trial.hours, "an observation has no prediction"
    if not trial.in_order:
        return  # Hours that swap places are predicted from other histories.
    assert issued.keys() == expected.keys(), "a revision is lost or made up"
    if trial.frozen:
        pairs = [(issued[id_], each) for id_, each in expected.items()]
        gaps = [abs(got["probabilities"]["sepsis"] - want["probabilities"]["sepsis"]) for got, want in pairs]
        assert max(gaps) < ROUNDING, "a probability differs"
        differing = sum(got["prediction_set"] != want["prediction_set"] for got, want in pairs)
        trial.facts["sets that differ"] += differing
        assert differing <= 1 + ROUNDING * len(pairs), "sets differ"


def _labels(trial, predictions, expected):
    """Each site's counts are the fault-free run's, and what the published sets and true labels add up to."""
    task, sets = trial.stream.model.task, defaultdict(dict)
    for each in sorted(predictions.values(), key=lambda each: (each["generation"], each["revision"])):
        sets[each["stay_id"]][each["hour"]] = each["prediction_set"]
    hours, covered = Counter(), Counter()
    for stay_id, issued in sets.items():
        stay = trial.stream.truth[stay_id]
        classes = task.hourly_classes(np.array(list(issued)), stay["label"], stay["onset_hour"])
        for k, members in zip(classes, issued.values(), strict=True):
            if k != UNJUDGED:
                hours[stay["site"], task.classes[k]] += 1
                covered[stay["site"], task.classes[k]] += task.classes[k] in members
    views = trial.deployment.views()
    for site, want in expected.items():
        got, stays = views.status(site), sum(each["site"] == site for each in trial.stream.truth.values())
        assert got.labelled_stays == want.labelled_stays == stays, "a label is lost or counted twice"
        assert got.open_stays == got.awaiting_labels == got.unlabelled_stays == 0
        for name, counted in got.classes.items():
            assert counted.stays == want.classes[name].stays, "a stay is counted in the wrong class"
            assert counted.hours == want.classes[name].hours == hours[site, name], "hours are miscounted"
            assert round(counted.coverage * counted.hours) == covered[site, name], "misses are miscounted"


def _incidents(trial, published, expected):
    deployment, views = trial.deployment, trial.deployment.views()
    incidents = [
        each for site in trial.stream.sites for over in (False, True) for each in views.incidents(site, over)
    ]
    kept = [alert for each in incidents for alert in (each.firing, each.resolved) if alert]
    for alert in kept:
        assert published.get(f"{alert.incident}/{alert.status}") == alert.model_dump(mode="json"), (
            "an incident's alert is not published as it is kept"
        )
    assert trial.restores or len(published) == len(kept), "an alert has no incident"
    owed = Ledger(deployment.redis, deployment.settings.namespace, "new").owed()
    assert {each.id for each in owed} == {each.firing.id for each in incidents if not each.resolved}

    def sure(alerts):
        return Counter(
            (each["site"], each["status"])
            for each in alerts
            if (each["kind"], each["class_name"]) == (SURE_INCIDENTS[trial.frozen], "sepsis")
        )

    assert len(sure(expected)) == len(trial.stream.sites), "the stream is too short to raise its incidents"
    assert sure(each.model_dump() for each in kept) == sure(expected), "an incident is lost or doubled"
    about = [(a.site, a.kind, a.class_name) for a in (each.firing for each in incidents if not each.resolved)]
    assert len(about) == len(set(about)), "two incidents are open about one thing"
    trial.facts["incidents"] += len(incidents)


def _logs(trial):
    logs = "".join(worker.log.read_text() for worker in trial.deployment.workers)
    assert logs.count("has gone back") == trial.restores
    for unwanted in "ERROR", "Traceback", "synthetic-":  # The last begins each stay's id.
        assert unwanted not in logs, f"a worker logged {unwanted!r}"
