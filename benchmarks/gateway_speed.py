"""How much each form of input costs the gateway, on a real Kafka and a real Redis. The feeds are synthetic.

    python -m benchmarks.gateway_speed

Rates are by the gateway's own CPU time, read from /proc, so other work on the machine changes them little.
"""

import json
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.gateway.feeds import bundle, iso, ndjson, observation, obx, oru
from tests.gateway.wire import Mllp, gateway_process
from tests.servers.kafka import Kafka
from tests.servers.redis import Redis

BEDS, LARGE = 50, 5_000
VITALS = {"147842": (80, "/min"), "150456": (97, "%"), "151578": (18, "/min")}
VITALS |= {"150033": (120, "mm[Hg]"), "150034": (70, "mm[Hg]"), "150035": (87, "mm[Hg]")}


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def hours(number):
    """Each bed sends every five seconds."""
    return number // BEDS * 5 / 3600


def own(number):
    values = {"heart_rate": 80, "spo2": 97, "respiratory_rate": 18, "SBP": 120, "DBP": 70, "MAP": 87}
    return {"stay_id": f"bed-{number % BEDS}", "time": iso(hours(number)), "values": values}


def fhir(number):
    return observation(hours(number), patient=f"bed-{number % BEDS}")


def hl7(number, times=1):
    results = [
        obx(value, f"{code}^^MDC", unit, f14=iso(hours(number + BEDS * time)).translate(_DIGITS) + "+0000")
        for time in range(times)
        for code, (value, unit) in VITALS.items()
    ]
    return oru(hours(number), *results, patient=f"bed-{number % BEDS}", unit="ICU")


_DIGITS = str.maketrans("", "", "-:TZ")


def timed(send, items):
    waits = []
    for item in items:
        started = time.perf_counter()
        assert send(item)
        waits.append(time.perf_counter() - started)
    return waits


def cases(gateway):
    """A name, the values in each delivery, the deliveries, and what sends them and returns the waits."""

    def http(path):
        return lambda bodies: timed(lambda body: gateway.web.post(path, content=body).is_success, bodies)

    def mllp(messages):
        with Mllp(gateway.mllp) as sender:
            return timed(lambda text: sender.code(text) == "AA", messages)

    def every_bed(messages):
        with ThreadPoolExecutor(BEDS) as pool:
            return [
                wait
                for waits in pool.map(mllp, (messages[bed::BEDS] for bed in range(BEDS)))
                for wait in waits
            ]

    few, many = range(1_000), range(LARGE)
    yield "JSON, one message a request", 6, [ndjson(own(n)) for n in few], http("/messages")
    yield "JSON, 5,000 lines a request", 6 * LARGE, [ndjson(*map(own, many))] * 5, http("/messages")
    yield "FHIR, one Observation a request", 1, [ndjson(fhir(n)) for n in few], http("/fhir")
    yield "FHIR, a batch of 5,000", LARGE, [json.dumps(bundle("batch", *map(fhir, many)))] * 3, http("/fhir")
    yield "FHIR, 5,000 lines of NDJSON", LARGE, [ndjson(*map(fhir, many))] * 3, http("/fhir")
    yield "HL7, 6 OBX a message, one connection", 6, [hl7(n) for n in few], mllp
    yield "HL7, 6 OBX a message, 50 connections", 6, [hl7(n) for n in range(3_000)], every_bed
    yield "HL7, 600 OBX a message", 600, [hl7(n, 100) for n in range(30)], mllp


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        Kafka(Path(name, "kafka")) as kafka,
        Redis(Path(name, "redis")) as redis,
        gateway_process(Path(name, "log"), kafka=kafka.address, redis=redis.url, max_rate=1e6) as gateway,
    ):
        print("| Input | Deliveries a CPU second | Values a CPU second | Median wait |\n|---|---|---|---|")
        for title, values, deliveries, send in cases(gateway):
            send(deliveries[:1])
            before = cpu_seconds(gateway)
            wait = statistics.median(send(deliveries))
            rate = len(deliveries) / (cpu_seconds(gateway) - before)
            rates = f"{rate:,.{int(rate < 100)}f} | {round(rate * values, -1):,.0f}"
            print(f"| {title} | {rates} | {1000 * wait:,.0f} ms |", flush=True)


if __name__ == "__main__":
    main()
