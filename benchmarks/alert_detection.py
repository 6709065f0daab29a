"""False alerts and time to detection with frozen thresholds, beside other libraries' detectors.

COVERWATCH_DATA=... python -m benchmarks.alert_detection [--streams 300] [--peer-streams 50]
"""

import argparse
from collections import Counter

import numpy as np

from benchmarks.alert_peers import PEERS
from benchmarks.alert_streams import POLICY, SEPSIS, Stream, draw, record
from benchmarks.sepsis_scores import calibrated_on_a, scores
from coverwatch.schema.times import DAY
from coverwatch.simulation.schedule import Schedule
from coverwatch.state.memory import MemoryStore
from coverwatch.streaming.baseline import Baseline
from coverwatch.streaming.sites import SiteEngine

BEDS = 20
NEVER = 10**6
FIRST_SEED = 2_000
"""Lower seeds were used while the detectors were being built."""


def median(delays):
    value = np.median(delays)
    return "over 250" if value > NEVER / 4 else f"{value:.0f}"


class Bench:
    def __init__(self):
        self.model = calibrated_on_a()
        self.threshold = Baseline(self.model, POLICY).thresholds.arrays[""][SEPSIS]
        self.a, self.b = (record(scores(name), self.model) for name in "ab")

    def steady(self, seed):
        seed += FIRST_SEED
        return Stream(draw(self.a, 500, np.random.default_rng(seed)), Schedule(seed=seed))

    def switching(self, seed, admissions_per_hour=10):
        """The stream, and the position of B's first stay."""
        seed += FIRST_SEED
        rng = np.random.default_rng(seed)
        before = draw(self.a, 250, rng)
        return Stream(before + draw(self.b, 250, rng), Schedule(admissions_per_hour, seed=seed)), len(before)

    def alerts(self, stream):
        return stream.alerts(SiteEngine(self.model, POLICY, MemoryStore()))

    def delays(self, seed, admissions_per_hour=10):
        """For the sepsis gap and for any alert: B's labelled septic stays until then, and days."""
        stream, switch = self.switching(seed, admissions_per_hour)
        began = stream.admitted[switch]
        later = [alert for alert in self.alerts(stream) if alert.time.timestamp() > began]
        gaps = [alert for alert in later if (alert.kind, alert.class_name) == ("coverage_gap", "sepsis")]
        times = [some[0].time.timestamp() if some else None for some in (gaps, later)]
        return [
            (sum(when <= time and at >= switch for when, at in stream.septic), (time - began) / DAY)
            if time
            else (NEVER, NEVER)
            for time in times
        ]

    def series(self, stays, unit):
        """Scores and misses by hour or by stay, and the stay of each."""
        each = [np.frombuffer(stay.sepsis.scores, np.float32) for stay in stays]
        if unit == "hours":
            every = np.concatenate(each)
            return (
                every,
                (every > self.threshold) * 1.0,
                np.repeat(np.arange(len(each)), list(map(len, each))),
            )
        missed = np.array([np.mean(own > self.threshold) for own in each])
        return np.array([own.mean() for own in each]), missed, np.arange(len(each))

    def peer_run(self, peer, unit, stream, reference):
        *values, owners = self.series([stream.stays[at] for _, at in stream.septic], unit)
        return peer(*values, reference), owners

    def peers(self, streams, rate):
        def light(stream):
            stream.notes = None
            return stream

        tuning = [light(self.steady(10_000 + seed)) for seed in range(streams)]
        steady = [light(self.steady(seed)) for seed in range(streams)]
        switching = [(light(stream), at) for stream, at in map(self.switching, range(streams))]
        for unit in ("hours", "stays"):
            reference = self.series([stay for stay in self.a if stay.sepsis], unit)[1]
            for peer in PEERS:
                tuned = peer.tune([self.peer_run(peer, unit, s, reference)[0] for s in tuning], rate)
                quiet = [self.peer_run(peer, unit, s, reference)[0] for s in steady]
                shifted = [(*self.peer_run(peer, unit, s, reference), s, at) for s, at in switching]
                cells = []
                for knob in (peer.default, tuned):
                    false = np.mean([run.alarm(knob) is not None for run in quiet])
                    delays = [delay for each in shifted if (delay := peer_delay(knob, *each))]
                    cells += [f"{false:.0%}", median(delays) if len(delays) >= 10 else "-"]
                print(f"| {peer.name}, over {unit} | {' | '.join(cells)} |", flush=True)


def peer_delay(knob, run, owners, stream, switch):
    """It is 0 where the detector had already alarmed before B's first label."""
    index = run.alarm(knob)
    return NEVER if index is None else sum(at >= switch for _, at in stream.septic[: owners[index] + 1])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--streams", type=int, default=300)
    parser.add_argument("--peer-streams", type=int, default=50)
    options = parser.parse_args()
    bench = Bench()

    raised = [{(a.kind, a.class_name) for a in bench.alerts(bench.steady(s))} for s in range(options.streams)]
    rate = np.mean([bool(kinds) for kinds in raised])
    print(f"Shift-free streams with any alert: {rate:.1%} of {options.streams}")
    print(dict(Counter(kind for kinds in raised for kind in kinds)), flush=True)

    small = BEDS / np.mean([(stay.outcome.ended - stay.admitted) / 3_600 for stay in bench.a])
    for pace, streams in ((10, options.streams * 2 // 3), (small, options.streams // 10)):
        delays = np.array([bench.delays(seed, pace) for seed in range(streams)])
        for name, (stays, days) in zip(("sepsis gap", "any alert"), delays.transpose(1, 2, 0), strict=True):
            print(
                f"{pace:.2f} admissions an hour, {streams} streams, {name}: a median of {median(stays)} "
                f"septic labels of B, {np.median(days):.1f} days; {np.mean(stays == NEVER):.0%} never",
                flush=True,
            )
    if options.peer_streams:
        rate = max(rate, 1 / options.peer_streams)
        print(f"| Peer | False alerts, default | Delay | False alerts, tuned to {rate:.1%} | Delay |")
        bench.peers(options.peer_streams, rate)


if __name__ == "__main__":
    main()
