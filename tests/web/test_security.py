import logging
import ssl
import threading
from contextlib import contextmanager

import httpx2
import pytest
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from coverwatch.errors import CoverwatchError
from coverwatch.web.security import Guard, WebServer
from coverwatch.web.settings import WebSettings
from tests.servers.certificates import Certificates

READ, WRITE = "r" * 20, "w" * 20


async def echo(request):
    if request.path_params.get("stay") == "bed-13":
        raise KeyError(request.path_params["stay"])
    return PlainTextResponse(await request.body())


APP = Starlette(routes=[Route(path, echo, methods=["GET", "POST"]) for path in ("/healthz", "/stays/{stay}")])


def client(**settings):
    """In process: no socket is opened, whatever the settings say."""
    return TestClient(Guard(APP, WebSettings(**settings), max_body=100), "http://127.0.0.1:8000")


@contextmanager
def running(guard):
    server = WebServer(guard)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.url
    finally:
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"http_host": "0.0.0.0"}, "needs credentials"),
        ({"http_host": "::"}, "needs credentials"),
        ({"http_host": "localhost.example.org"}, "needs credentials"),
        ({"http_names": "icu.example.org"}, "needs credentials"),
        ({"http_host": ""}, "at least 1"),
        ({"read_token": READ, "write_token": READ}, "must differ"),
        ({"read_token": "short"}, "at least 16"),
        ({"read_token": ""}, "at least 16"),
    ],
)
def test_unsafe_settings_are_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        WebSettings(**settings)


def test_each_token_allows_only_its_own_kind_of_request():
    web = client(read_token=READ, write_token=WRITE)
    for method, right in (("GET", READ), ("POST", WRITE)):
        assert web.request(method, "/stays/1").status_code == 401
        for token in (READ, WRITE, right + "x", right[:-1]):
            expected = 200 if token == right else 401
            bearer = {"Authorization": f"Bearer {token}"}
            assert web.request(method, "/stays/1", headers=bearer).status_code == expected
            assert web.request(method, "/stays/1", auth=("anyone", token)).status_code == expected
    assert web.get("/stays/1", headers={"Authorization": b"Basic \xff="}).status_code == 401
    assert web.get("/healthz").status_code == 200
    assert web.post("/healthz").status_code == 401
    assert client(write_token=WRITE).get("/stays/1").status_code == 403


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("GET", {"Host": "rebound.example.org:8000"}, 421),
        ("GET", {"Host": "localhost:8000"}, 200),
        ("GET", {"Host": "[::1]:8000"}, 200),
        ("POST", {"Origin": "https://example.org"}, 403),
        ("POST", {"Origin": "http://127.0.0.1:9000"}, 403),
        ("POST", {"Origin": "null"}, 403),
        ("POST", {"Origin": "http://127.0.0.1:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ("POST", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_other_origins_can_neither_read_nor_post(method, headers, status):
    response = client().request(method, "/stays/1", headers=headers)
    assert response.status_code == status
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in response.headers


def test_a_body_is_limited_whether_or_not_its_length_is_declared():
    assert client().post("/stays/1", content=b"x" * 100).status_code == 200
    assert "at most 100 bytes" in client().post("/stays/1", content=b"x" * 101).text
    assert client().post("/stays/1", content=iter([b"x" * 60] * 2)).status_code == 413


def test_https_and_no_stay_id_in_the_log(tmp_path, caplog):
    files = Certificates(tmp_path)
    caplog.set_level(logging.DEBUG, "coverwatch")
    with running(Guard(APP, WebSettings(http_cert_file=files.cert, http_key_file=files.key))) as url:
        web = httpx2.Client(base_url=url, verify=ssl.create_default_context(cafile=files.ca), trust_env=False)
        statuses = [
            web.get(path).status_code for path in ("/stays/bed-12?q=bed-1", "/stays/bed-13", "/bed-14")
        ]
        web.close()
        with pytest.raises(CoverwatchError, match="already in use"):
            WebServer(Guard(APP, WebSettings(http_port=web.base_url.port)))
    assert statuses == [200, 500, 404]
    assert "GET /stays/{stay} 200" in caplog.text
    assert "KeyError" in caplog.text
    assert "bed-" not in caplog.text
