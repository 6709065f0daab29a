import json
import logging
import sys
import threading
from contextlib import ExitStack
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from coverwatch.cli.main import main
from tests.consumers.conftest import deploy  # noqa: F401
from tests.operating.hospital import Hospital
from tests.servers.process import wait_for


@pytest.fixture
def new_hospital(redis, namespace):
    return partial(Hospital, redis, namespace)


@pytest.fixture
def hospital(new_hospital):
    return new_hospital(frozen=True)


@pytest.fixture
def run(capsys, monkeypatch):
    """``coverwatch`` in this process: its exit code and all that it printed."""
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["coverwatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        return ended.value.code or 0, printed.out + printed.err

    return command


class Listener(ThreadingHTTPServer):
    """A receiver on loopback. ``answer`` gives the status and headers for a call."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.answer = [], lambda call: (200, {})

    def accepted(self, count):
        def bodies():
            return [call.body for call in self.calls if call.status == 200]

        wait_for(lambda: len(bodies()) >= count, f"{count} calls")
        return bodies()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = SimpleNamespace(path=self.path, headers=self.headers, body=body)
        call.status, headers = self.server.answer(call)
        self.server.calls.append(call)
        self.send_response(call.status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def listen():
    with ExitStack() as stack:

        def make():
            listener = stack.enter_context(Listener())
            threading.Thread(target=listener.serve_forever, args=[0.01]).start()
            stack.callback(listener.shutdown)
            return listener

        yield make
