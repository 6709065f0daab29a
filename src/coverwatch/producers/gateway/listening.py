"""What the HTTP and MLLP listeners share: addresses, sockets and TLS."""

from __future__ import annotations

import os
import socket
import ssl
from ipaddress import ip_address
from pathlib import Path

from pydantic import BeforeValidator

from coverwatch.errors import CoverwatchError

MAX_CONNECTIONS = 500


def split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Listed = BeforeValidator(split_commas)
"""Lets a setting that is a list be written with commas."""


def is_loopback(host: str) -> bool:
    """Names are not looked up, since what they resolve to can change.

    >>> [is_loopback(host) for host in ("localhost", "::1", "0.0.0.0", "127.0.0.1.example.org")]
    [True, True, False, False]
    """
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such host"
        raise CoverwatchError(f"cannot listen on {host} port {port}: {cause}") from None
    # asyncio sets this only on sockets of its own making. Without it, each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def tls_context(cert_file: Path, key_file: Path | None, client_ca_file: Path | None = None) -> ssl.SSLContext:
    """With ``client_ca_file``, a client must show a certificate from that authority and no other."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert_file, key_file, password="")
        if client_ca_file:
            context.load_verify_locations(client_ca_file)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise CoverwatchError(f"certificates and their key must be unencrypted PEM: {error}") from None
    return context
