"""The gateway's HTTP side: feeds in, and a stay's latest prediction out."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import ClassVar

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import Field
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Scope

from coverwatch.consumers.settings import Settings
from coverwatch.errors import CoverwatchError
from coverwatch.producers.gateway import fhir_replies
from coverwatch.producers.gateway.bodies import MAX_BODY_BYTES
from coverwatch.producers.gateway.desk import RECEIVE_SECONDS, Desk
from coverwatch.producers.gateway.facts import Delivery, Refusal, Subject, UnusableError
from coverwatch.producers.gateway.fhir import read_fhir
from coverwatch.producers.gateway.mllp import MllpServer
from coverwatch.producers.gateway.native import read_native
from coverwatch.producers.gateway.settings import FeedSettings
from coverwatch.web.gateway_predictions import Latest, Predictions
from coverwatch.web.security import Guard
from coverwatch.web.settings import WebSettings

_ISSUE_TYPES = {401: "login", 403: "forbidden", 404: "not-found", 405: "not-supported", 413: "too-long"}


class GatewaySettings(Settings, WebSettings, FeedSettings):
    table: ClassVar[str] = "gateway"

    http_port: int = Field(default=8710, ge=0, le=65_535)


class FhirResponse(JSONResponse):
    media_type = "application/fhir+json"


def _refuse(scope: Scope, status: int, reason: str) -> Response:
    if "fhir" not in scope["path"].split("/"):
        return JSONResponse({"error": reason}, status)
    issue = fhir_replies.issue("error", _ISSUE_TYPES.get(status, "processing"), reason)
    return FhirResponse(fhir_replies.outcome([], issue), status)


class _Routes:
    def __init__(self, desk: Desk, predictions: Predictions) -> None:
        self._desk, self._predictions = desk, predictions

    async def messages(self, request: Request) -> Response:
        done, headers = await self._receive(request, "json", lambda body: read_native(body, self._desk.now()))
        problems = [
            {"where": f"{part} {number}" if part else None, "reason": reason, "detail": detail}
            | {"refused": isinstance(reason, Refusal)}
            for (part, number), reason, detail in fhir_replies.worst_first(done.remarks)
        ]
        content = {"accepted": len(done.messages), "refused": len(done.refusals), "problems": problems}
        return JSONResponse(content, fhir_replies.status_of(done.remarks), headers)

    async def fhir(self, request: Request) -> Response:
        desk, site = self._desk, self._site(request)
        done, headers = await self._receive(
            request, "fhir", lambda body: read_fhir(body, site, desk.codes, desk.now())
        )
        status, resource = fhir_replies.reply(done)
        return FhirResponse(resource, status, headers)

    async def _receive(
        self, request: Request, form: str, reader: Callable[[bytes], Delivery]
    ) -> tuple[Delivery, dict[str, str]]:
        desk, body = self._desk, bytearray()
        with desk.room() as claim:
            try:
                if delay := desk.delay(request.client.host if request.client else ""):
                    raise UnusableError(
                        Refusal.BUSY, f"the limit is {desk.settings.max_rate:g} requests a second"
                    )
                async with asyncio.timeout(RECEIVE_SECONDS):
                    async for chunk in request.stream():
                        claim(len(chunk))
                        body += chunk
                # What gzip holds is not known until it is read.
                size = MAX_BODY_BYTES if body.startswith(b"\x1f\x8b") else len(body)
                claim(size - len(body))
                said = await desk.read(size, lambda: reader(bytes(body)))
            except UnusableError as error:
                said = Delivery.refused(Refusal(error.reason), str(error))
            except TimeoutError:
                raise HTTPException(408, f"a body must arrive within {RECEIVE_SECONDS} seconds") from None
            done = await desk.submit(form, said)
        again = fhir_replies.status_of(done.remarks) in (429, 503)
        return done, {"Retry-After": str(math.ceil(delay) or 5)} if again else {}

    def _site(self, request: Request) -> str:
        site: str = request.path_params.get("site", self._desk.settings.site).strip()
        if not 0 < len(site) <= 128:
            raise HTTPException(400, "a site's name has 1 to 128 characters")
        return site

    def prediction(self, request: Request) -> Response:
        query = request.query_params
        who = Subject(self._site(request), query.get("patient", ""), visit=query.get("visit", ""))
        latest = self._latest(query.get("stay_id"), who)
        if latest is None:
            raise HTTPException(404, "there is no prediction for this stay or patient")
        about = latest.stay.model_dump(mode="json", include={"stay_id", "site", "open"})
        hour = latest.stay.hours[-1].model_dump(mode="json", exclude={"values", "label"})
        return JSONResponse(about | hour | {"alpha": latest.alpha})

    def risk_assessment(self, request: Request) -> Response:
        query = request.query_params
        (patient, issuer), (visit, _) = (
            fhir_replies.searched(query, kind) for kind in ("Patient", "Encounter")
        )
        latest = self._latest(query.get("identifier"), Subject(self._site(request), patient, issuer, visit))
        return FhirResponse(
            fhir_replies.search_set([fhir_replies.risk_assessment(*latest)] if latest else [])
        )

    def _latest(self, stay_id: str | None, who: Subject) -> Latest | None:
        try:
            if stay_id and not who.patient:
                return self._predictions.of_stay(stay_id)
            if who.patient and not stay_id:
                return self._predictions.of_patient(who)
        except CoverwatchError as error:
            raise HTTPException(503, str(error)) from None
        raise HTTPException(400, "name either a stay or a patient")

    async def unmapped(self, _request: Request) -> Response:
        return JSONResponse(self._desk.tally.unmapped())

    async def metrics(self, _request: Request) -> Response:
        return Response(generate_latest(self._desk.tally.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def health(self, request: Request) -> Response:
        up = request.url.path == "/healthz" or self._desk.ready
        return PlainTextResponse("ok" if up else "not ready", 200 if up else 503)


def gateway_app(
    settings: WebSettings, desk: Desk, predictions: Predictions, mllp: MllpServer | None
) -> Guard:
    """While it is served, so are the desk and MLLP."""

    @asynccontextmanager
    async def lifespan(_app: Starlette) -> AsyncIterator[None]:
        async with desk.running(), mllp.running() if mllp else nullcontext():
            yield

    async def refused(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        response = _refuse(request.scope, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    to = _Routes(desk, predictions)
    routes = [
        Route("/messages", to.messages, methods=["POST"]),
        Route("/unmapped", to.unmapped),
        Route("/metrics", to.metrics),
        Route("/healthz", to.health),
        Route("/readyz", to.health),
    ]
    for base in ("", "/sites/{site}"):
        routes += [
            Route(f"{base}/prediction", to.prediction),
            Route(f"{base}/fhir/RiskAssessment", to.risk_assessment),
            *(
                Route(f"{base}/fhir{rest}", to.fhir, methods=["POST", "PUT"])
                for rest in ("", "/", "/{kind}", "/{kind}/{id}")
            ),
        ]
    app = Starlette(routes=routes, lifespan=lifespan, exception_handlers={HTTPException: refused})
    return Guard(app, settings, MAX_BODY_BYTES, _refuse)
