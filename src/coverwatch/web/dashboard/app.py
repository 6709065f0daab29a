"""The routes. The guard in ``web/security.py`` goes around them."""

from __future__ import annotations

from collections.abc import Callable
from urllib.parse import parse_qsl

from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from coverwatch.consumers.attachment import Live, Source, UnreachableError
from coverwatch.consumers.registry import NotServedError
from coverwatch.errors import CoverwatchError
from coverwatch.schema.times import to_datetime
from coverwatch.streaming.views import NotFoundError
from coverwatch.web.dashboard import pages
from coverwatch.web.dashboard.metrics import CONTENT_TYPE, Metrics
from coverwatch.web.dashboard.pages import Context, Query, known_site, text, whole
from coverwatch.web.dashboard.wording import link, templates
from coverwatch.web.live_report import is_synthetic, live_report
from coverwatch.web.report import render_report
from coverwatch.web.service_status import service_status
from coverwatch.web.trust import faults

_PAGES = {
    "/": pages.overview,
    "/site": pages.site,
    "/ward": pages.ward,
    "/stay": pages.stay,
    "/incidents": pages.incidents,
    "/incident": pages.incident,
}
_FILES = {"/dashboard.css": "text/css", "/refresh.js": "text/javascript"}
_STATUSES: dict[type, int] = {NotFoundError: 404, NotServedError: 503, UnreachableError: 503}

Endpoint = Callable[[Request], Response]


class Dashboard(Starlette):
    def __init__(self, source: Source, note: Callable[[], str] = str) -> None:
        """``note`` gives a sentence for the banner of synthetic data."""
        self._source, self._note, self._figures = source, note, Metrics(source)
        routes = [
            *(Route(path, self._page(show)) for path, show in _PAGES.items()),
            *(Route(path, _file(path, kind)) for path, kind in _FILES.items()),
            Route("/acknowledge", self._acknowledge, methods=["POST"]),
            Route("/report", self._report),
            Route("/api/status", self._status),
            Route("/api/stay", self._stay),
            Route("/api/explanation", self._explanation),
            Route("/metrics", self._metrics),
            Route("/healthz", lambda _: PlainTextResponse("up")),
            Route("/readyz", self._ready),
        ]
        super().__init__(routes=routes, exception_handlers={CoverwatchError: _refuse, HTTPException: _refuse})

    def _page(self, show: Callable[[Live, Query], Context]) -> Endpoint:
        template = templates.get_template(f"dashboard/{show.__name__}.html")

        def endpoint(request: Request) -> Response:
            health = self._source.health()
            with self._source.open() as live:
                context, views = show(live, request.query_params), live.views
                synthetic = is_synthetic(views, [context["site"]] if "site" in context else views.sites())
            page = template.render(
                context,
                name=self._source.name,
                now=to_datetime(live.now),
                health=health,
                faults=faults(health, live.now),
                synthetic=synthetic,
                note=self._note(),
                task=views.model.task,
                target=1 - views.policy.alpha,
            )
            return HTMLResponse(page)

        return endpoint

    async def _acknowledge(self, request: Request) -> Response:
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        incident, by = text(request.query_params, "id"), text(form, "name")

        def acknowledge() -> None:
            with self._source.open() as live:
                live.actions.acknowledge(incident, by, live.now)

        await run_in_threadpool(acknowledge)
        return RedirectResponse(link("incident", id=incident), 303)

    def _report(self, request: Request) -> Response:
        with self._source.open() as live:
            report = live_report(live, [known_site(live.views, request.query_params)], None, None)
        return HTMLResponse(render_report(report))

    def _status(self, request: Request) -> Response:
        with self._source.open() as live:
            query = request.query_params
            sites = [known_site(live.views, query)] if "site" in query else None
        return _json(service_status(self._source, sites))

    def _stay(self, request: Request) -> Response:
        query = request.query_params
        with self._source.open() as live:
            return _json(live.views.stay(text(query, "id"), pages.STAY_HOURS, whole(query, "hour")))

    def _explanation(self, request: Request) -> Response:
        query = request.query_params
        stay_id, hour, class_name = text(query, "id"), whole(query, "hour"), query.get("class_name") or None
        with self._source.open() as live:
            return _json(live.views.explain(stay_id, hour, class_name))

    def _metrics(self, _request: Request) -> Response:
        return Response(self._figures.exposition(), media_type=CONTENT_TYPE)

    def _ready(self, _request: Request) -> Response:
        try:
            with self._source.open():
                return PlainTextResponse("ready")
        except CoverwatchError:
            return PlainTextResponse("not ready", 503)


def _file(path: str, kind: str) -> Endpoint:
    content = templates.get_template(f"dashboard{path}").render()
    return lambda _: Response(content, media_type=kind)


def _json(model: BaseModel) -> Response:
    return Response(model.model_dump_json(), media_type="application/json")


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, reason, headers = error.status_code, error.detail.lower(), error.headers
    else:
        status, reason, headers = _STATUSES.get(type(error), 400), str(error), None
    if request.url.path.startswith(("/api/", "/metrics")):
        return JSONResponse({"error": reason}, status, headers)
    page = templates.get_template("dashboard/refusal.html").render(status=status, reason=reason)
    return HTMLResponse(page, status, headers)
