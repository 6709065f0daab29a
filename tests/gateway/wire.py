"""Clients for a gateway on loopback, and one in a process of its own. The benchmark uses them too."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx2

from tests.servers.process import wait_for


class Mllp:
    def __init__(self, address, tls=None):
        host, port = address.split(":")
        self.socket = socket.create_connection((host, int(port)), timeout=120)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self._received = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, text):
        self.socket.sendall(b"\x0b%b\x1c\r" % text.encode())

    def reply(self):
        """Its segments, each a list of fields. ``None`` if the connection is closed instead."""
        while b"\x1c\r" not in self._received:
            try:
                chunk = self.socket.recv(1 << 16)
            except TimeoutError:
                raise
            except OSError:
                return None
            if not chunk:
                return None
            self._received += chunk
        frame, _, self._received = self._received.partition(b"\x1c\r")
        assert frame.startswith(b"\x0b")
        return [line.split("|") for line in frame[1:].decode().split("\r") if line]

    def code(self, text):
        self.send(text)
        return (reply := self.reply()) and reply[1][1]


@contextmanager
def gateway_process(log, **settings):
    """``coverwatch gateway`` on free ports, as ``process.web`` and ``process.mllp``. It must stop cleanly."""
    settings = {"http_port": 0, "mllp_port": 0} | settings
    variables = {f"COVERWATCH_{name.upper()}": str(value) for name, value in settings.items()}
    with log.open("w") as stream:
        command = [sys.executable, "-m", "coverwatch", "gateway"]
        process = subprocess.Popen(command, env=os.environ | variables, stdout=stream, stderr=stream)
    try:
        wait_for(lambda: "Listening" in log.read_text() or process.poll() is not None, "the gateway")
        assert process.poll() is None, log.read_text()
        http, process.mllp = re.findall(r"127\.0\.0\.1:\d+", log.read_text())[-2:]
        with httpx2.Client(base_url=f"http://{http}", timeout=120, trust_env=False) as process.web:
            yield process
        process.terminate()
        assert process.wait(60) == 0, log.read_text()
    finally:
        process.kill()
        process.wait()
