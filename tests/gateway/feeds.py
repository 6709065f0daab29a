"""Invented feeds, and a gateway without sockets or servers to send them to."""

import json
from collections import Counter
from datetime import UTC, datetime

from coverwatch.producers.gateway.codes import Codes
from coverwatch.producers.gateway.fhir import read_fhir
from coverwatch.producers.gateway.hl7_message import decode
from coverwatch.producers.gateway.hl7v2 import read_hl7
from coverwatch.producers.gateway.intake import Intake
from coverwatch.producers.gateway.settings import FeedSettings
from coverwatch.schema.times import DAY, HOUR
from coverwatch.state.memory import MemoryStore

T0 = int(datetime(2026, 3, 1, 8, tzinfo=UTC).timestamp())


def iso(hours):
    return f"{datetime.fromtimestamp(round(T0 + hours * HOUR), UTC):%Y-%m-%dT%H:%M:%SZ}"


def dtm(hours):
    """Text stands as it is."""
    if isinstance(hours, str):
        return hours
    return f"{datetime.fromtimestamp(round(T0 + hours * HOUR), UTC):%Y%m%d%H%M%S%z}"


def segment(name, **fields):
    values = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(str(values.get(at, "")) for at in range(1, max(values) + 1))])


def hl7(kind, hours, *rest, patient="7", visit="", unit="", birth="", sex="", facility="H", acks="|", **pv1):
    lines = [
        f"MSH|^~\\&|APP|{facility}|||{dtm(hours)}||{kind}|ID1|P|2.6|||{acks}",
        segment("PID", f3=patient, f7=birth, f8=sex),
        segment("PV1", f2="I", f3=unit, f19=visit, **pv1),
    ]
    return "\r".join([*lines, *rest]) + "\r"


def obx(value, code="147842^^MDC", unit="264864^^MDC", status="R", **more):
    return segment("OBX", **{"f2": "NM", "f3": code, "f5": value, "f6": unit, "f11": status} | more)


def oru(hours, *results, sent=None, **about):
    order = segment("OBR", f7=dtm(hours))
    return hl7("ORU^R01", hours if sent is None else sent, order, *(results or [obx(80)]), **about)


def adt(event, hours, *rest, **about):
    return hl7(f"ADT^{event}", hours, *rest, **about)


def concept(code, system="http://loinc.org"):
    return {"coding": [{"system": system, "code": code}]}


def resource(kind, patient="p", visit="e", **elements):
    about = {"subject": {"reference": f"Patient/{patient}"}} if patient else {}
    about |= {"encounter": {"reference": f"Encounter/{visit}"}} if visit else {}
    return {name: value for name, value in ({"resourceType": kind} | about | elements).items() if value}


def observation(hours, value=80, code="8867-4", unit="/min", **elements):
    quantity = {"value": value, "system": "http://unitsofmeasure.org", "code": unit}
    usual = {"status": "final", "code": concept(code), "valueQuantity": quantity}
    return resource("Observation", **usual | {"effectiveDateTime": iso(hours)} | elements)


def period(start, end=None):
    return {"start": iso(start)} | ({} if end is None else {"end": iso(end)})


def encounter(start, end=None, *units, **elements):
    usual = {"id": "e", "status": "in-progress" if end is None else "finished", "class": {"code": "IMP"}}
    places = [{"location": {"display": name}, "period": period(*times)} for name, *times in units]
    return resource(
        "Encounter", visit=None, **usual | {"period": period(start, end), "location": places} | elements
    )


def patient(**elements):
    return {"resourceType": "Patient", "id": "p", "gender": "female", "birthDate": "1955-06-01"} | elements


def bundle(kind, *resources):
    entries = [each if "resource" in each else {"resource": each} for each in resources]
    return {"resourceType": "Bundle", "type": kind, "entry": entries}


def ndjson(*documents):
    return "\n".join(map(json.dumps, documents)).encode()


def reasons(delivery):
    return dict(Counter(str(remark.reason) for remark in delivery.remarks))


class Bench:
    def __init__(self, store=None, now=T0 + 400 * DAY, **settings):
        self.settings, self.now, self.published = FeedSettings(**{"site": "n"} | settings), now, []
        self.codes = Codes.read(self.settings.codes) if self.settings.codes else Codes()
        self.store = store or MemoryStore()
        self.intake = Intake(self.settings, self.store, self.published.extend, 90 * DAY)

    def send(self, *items, site="n"):
        """HL7 text, FHIR resources or FHIR bytes, one by one. Returns what became of the last."""
        for item in items:
            if isinstance(item, str):
                said = read_hl7(decode(item.encode())[0], self.settings, self.codes, self.now)
            else:
                said = read_fhir(
                    item if isinstance(item, bytes) else ndjson(item), site, self.codes, self.now
                )
            [done] = self.intake.take([said], self.now)
        return done

    @property
    def messages(self):
        return [json.loads(payload) for _, _, payload in self.published]

    @property
    def values(self):
        return [message["values"] for message in self.messages if "values" in message]

    @property
    def stays(self):
        """By id: the hours from T0 of its last admission and discharge, and of its readings."""
        stays = {}
        for message in self.messages:
            stay = stays.setdefault(message["stay_id"], [None, None, []])
            if "time" in message:
                hours = round((datetime.fromisoformat(message["time"]).timestamp() - T0) / HOUR, 2)
                if "values" in message:
                    stay[2] = sorted({*stay[2], hours})
                elif "type" in message:
                    stay[message["type"] == "discharge"] = hours
        return {id_: tuple(stay) for id_, stay in stays.items()}

    def last(self, kind):
        return [message for message in self.messages if message.get("type") == kind][-1]

    def into(self, monitor):
        """Hand the engine what has been published since the last time. It must refuse none of it."""
        from coverwatch.schema.messages import Admission, Discharge, Label, Observation

        kinds = {"admission": Admission, "discharge": Discharge, "label": Label, None: Observation}
        result = monitor.process(kinds[each.get("type")](**each) for each in self.messages)
        assert result.rejected == []
        self.published.clear()
        return result
