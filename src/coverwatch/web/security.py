"""The guard around every ASGI app, and the server that runs one behind it."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import hmac
import logging
import re
import socket
import traceback
from collections.abc import Callable

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coverwatch.producers.gateway.listening import (
    MAX_CONNECTIONS,
    address_of,
    is_loopback,
    listen,
    tls_context,
)
from coverwatch.web.settings import WebSettings

log = logging.getLogger(__name__)

PUBLIC_PATHS = ("/healthz", "/readyz")
"""An orchestrator's probes carry no credentials, so these must say nothing but up or down."""

SAFE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # Under no-referrer, a page's own forms would post with "Origin: null".
    "X-Content-Type-Options": "nosniff",
}

Refuse = Callable[[Scope, int, str], Response]
"""Words a refusal, given the request, the status and the reason."""


def _in_plain_text(_scope: Scope, status: int, reason: str) -> Response:
    return PlainTextResponse(reason, status)


class Guard:
    """GET and HEAD are reading. Every other method is writing."""

    def __init__(
        self, app: ASGIApp, settings: WebSettings, max_body: int = 1 << 16, refuse: Refuse = _in_plain_text
    ) -> None:
        self.settings = settings
        self._app = RequestBodyLimitMiddleware(app, max_body)
        self._max_body, self._refuse = max_body, refuse
        self._names = {name.lower() for name in settings.http_names}
        tokens = {"read": settings.read_token, "write": settings.write_token}
        self._digests = {
            role: _digest(token.get_secret_value().encode()) for role, token in tokens.items() if token
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._request(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    async def _request(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = 0

        async def send_safely(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in SAFE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, send_safely)
        except ClientDisconnect:
            return
        except Exception as error:
            # An exception's text may quote patient data, so only its type and place are logged.
            log.error("%s in\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            if not status:
                await self._refuse(scope, 500, "internal error")(scope, receive, send_safely)
        # The route's pattern, since the path and query may name a stay.
        route = getattr(scope.get("route"), "path", "-")
        log.log(logging.INFO if status >= 400 else logging.DEBUG, "%s %s %d", scope["method"], route, status)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        role = "read" if scope["method"] in ("GET", "HEAD") else "write"
        public = role == "read" and scope["path"] in PUBLIC_PATHS
        if not self._answers_to(headers.get("host", "")):
            return self._refuse(scope, 421, "this server does not answer to that name; see http_names")
        if _from_another_origin(headers, role):
            return self._refuse(scope, 403, "a web page from another origin may not use this server")
        if self._digests and not public:
            if role not in self._digests:
                return self._refuse(scope, 403, f"this server was started without a {role} token")
            if not hmac.compare_digest(_digest(_token_in(headers)), self._digests[role]):
                response = self._refuse(scope, 401, f"this needs the {role} token, as bearer or password")
                # A realm for each role lets a browser hold both.
                for scheme in ("Basic", "Bearer"):
                    response.headers.append("WWW-Authenticate", f'{scheme} realm="Coverwatch {role}"')
                return response
        length = headers.get("content-length", "")
        if length.isdecimal() and float(length) > self._max_body:
            return self._refuse(scope, 413, f"a request's body may have at most {self._max_body:,} bytes")
        return None

    def _answers_to(self, host: str) -> bool:
        """A page that rebinds its own name to loopback is same-origin to the browser, but sends that name."""
        if not is_loopback(self.settings.http_host):
            return True  # Tokens are required here, and a browser holds none for the page's name.
        name = re.sub(r":\d+$", "", host).removeprefix("[").removesuffix("]").lower()
        return is_loopback(name) or name in self._names


def _from_another_origin(headers: Headers, role: str) -> bool:
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower():
        return True
    # Another site may link here: it cannot see into the tab that opens.
    link = role == "read" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not link


def _token_in(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip().encode() if scheme.lower() == "bearer" else b""


def _digest(token: bytes) -> bytes:
    """Digests are compared, so that not even a token's length shows in the time taken."""
    return hashlib.sha256(token).digest()


class WebServer(uvicorn.Server):
    """Bound once it is made. ``run`` serves until SIGINT, SIGTERM or ``should_exit``."""

    def __init__(self, guard: Guard) -> None:
        settings = guard.settings
        tls = settings.http_cert_file and tls_context(settings.http_cert_file, settings.http_key_file)
        config = uvicorn.Config(
            guard,
            ssl_context_factory=(lambda *_: tls) if tls else None,
            http="h11",  # It limits the size of headers.
            ws="none",
            log_config=None,
            log_level=logging.WARNING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=30,
        )
        super().__init__(config)
        self._listener = listen(settings.http_host, settings.http_port)
        self.url = f"{'https' if tls else 'http'}://{address_of(self._listener)}"
        if not tls and not is_loopback(settings.http_host):
            log.warning("%s has no TLS, so tokens and patient data cross the network in the clear.", self.url)

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.run(self.serve(sockets or [self._listener]))
