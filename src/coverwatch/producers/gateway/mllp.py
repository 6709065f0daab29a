"""HL7 v2 over MLLP. Each connection's messages are taken and answered in order."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address

from coverwatch.producers.gateway.desk import RECEIVE_SECONDS, Desk
from coverwatch.producers.gateway.facts import Delivery, Refusal, UnusableError
from coverwatch.producers.gateway.hl7_message import MAX_MESSAGE_BYTES, acknowledge, decode, header_of
from coverwatch.producers.gateway.hl7v2 import read_hl7
from coverwatch.producers.gateway.listening import (
    MAX_CONNECTIONS,
    address_of,
    is_loopback,
    listen,
    tls_context,
)

log = logging.getLogger(__name__)

START, END = b"\x0b", b"\x1c\r"


class MllpServer:
    """Bound once it is made."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._settings = desk, (settings := desk.settings)
        self._tls = None
        if settings.mllp_cert_file:
            self._tls = tls_context(
                settings.mllp_cert_file, settings.mllp_key_file, settings.mllp_client_ca_file
            )
        self._listener = listen(settings.mllp_host, settings.mllp_port)
        # A monitor that is switched off never says goodbye.
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.address = address_of(self._listener)
        self._connections: set[asyncio.StreamWriter] = set()
        if not self._tls and not is_loopback(settings.mllp_host):
            log.warning(
                "MLLP at %s has no TLS, so patient data crosses the network in the clear.", self.address
            )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        server = await asyncio.start_server(self._connected, sock=self._listener, ssl=self._tls)
        try:
            yield
        finally:
            server.close()
            for writer in self._connections:
                writer.close()

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sender, allowed = (writer.get_extra_info("peername") or ["0.0.0.0"])[0], self._settings.mllp_senders
        try:
            if allowed and not any(ip_address(sender) in network for network in allowed):
                log.warning("Closed a connection from %s, which is not in mllp_senders.", sender)
            elif len(self._connections) >= MAX_CONNECTIONS:
                log.warning("Closed a connection from %s: %d are open.", sender, MAX_CONNECTIONS)
            else:
                self._connections.add(writer)
                with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                    await self._converse(reader, writer, sender)
        finally:
            self._connections.discard(writer)
            writer.close()

    async def _converse(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, sender: str
    ) -> None:
        while True:
            first = await reader.readexactly(1)
            if first in b"\r\n":
                continue
            if first != START:
                # Searching on for a frame would let any web page send one, as the body of a POST.
                log.warning("Closed a connection from %s, which did not send an MLLP frame.", sender)
                return
            while delay := self._desk.delay(sender):
                await asyncio.sleep(delay)
            with self._desk.room() as claim:
                async with asyncio.timeout(RECEIVE_SECONDS):
                    block, refusal = await _receive(reader, claim)
                reply = await self._answer(block, refusal)
            if reply:
                writer.write(START + reply + END)
                await writer.drain()

    async def _answer(self, block: bytes, refusal: Delivery | None) -> bytes | None:
        desk, (text, encoding) = self._desk, decode(block)
        said = refusal or await desk.read(
            len(block), lambda: read_hl7(text, desk.settings, desk.codes, desk.now())
        )
        reply = acknowledge(header_of(text), await desk.submit("hl7", said), desk.now())
        return reply.encode(encoding, "replace") if reply else None


async def _receive(
    reader: asyncio.StreamReader, claim: Callable[[int], None]
) -> tuple[bytes, Delivery | None]:
    """The rest of a frame. One that is refused is read to its end too, but only its head is kept."""
    chunks: list[bytes] = []
    size, refusal, ended = 0, None, False
    while not ended:
        try:
            chunk, ended = (await reader.readuntil(END))[: -len(END)], True
        except asyncio.LimitOverrunError as error:
            chunk = await reader.readexactly(error.consumed)
        size += len(chunk)
        if refusal is None:
            chunks.append(chunk)
            try:
                if size > MAX_MESSAGE_BYTES:
                    raise UnusableError(
                        Refusal.TOO_LARGE, f"a message may have at most {MAX_MESSAGE_BYTES:,} bytes"
                    )
                claim(len(chunk))
            except UnusableError as error:
                refusal, chunks = Delivery.refused(Refusal(error.reason), str(error)), chunks[:1]
    return b"".join(chunks), refusal
