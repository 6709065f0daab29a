"""A TCP proxy between two loopback ports, whose connections a test can cut or stall."""

import socket
import threading
from contextlib import contextmanager, suppress


class _Link:
    def __init__(self, client, server):
        self.client, self.server, self.doomed = client, server, False
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def cut(self):
        for end in self.client, self.server:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, port):
        self._target = "127.0.0.1", port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.links = []
        self._refusing, self._marker = False, None
        self._moving, self._lost = threading.Event(), threading.Event()
        self._moving.set()
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def down(self):
        """Every connection is cut, and so is each new one."""
        self._refusing = True
        try:
            for link in list(self.links):
                link.cut()
            yield
        finally:
            self._refusing = False

    @contextmanager
    def stalled(self):
        """Nothing gets through, and nobody is told. What was sent arrives afterwards."""
        self._moving.clear()
        try:
            yield
        finally:
            self._moving.set()

    def lose_a_reply(self, marker):
        """The next request with these bytes in it gets through, but not its reply. Returns an event."""
        self._lost, self._marker = threading.Event(), marker
        return self._lost

    def close(self):
        with self.down(), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            self.links.append(link := _Link(client, server))
            replies = threading.Thread(target=self._pump, args=[link, server, client], daemon=True)
            replies.start()
            self._pump(link, client, server)
            replies.join()
            self.links.remove(link)

    def _pump(self, link, source, sink):
        with suppress(OSError):
            while (data := source.recv(1 << 18)) and not self._refusing:
                self._moving.wait()
                if source is link.server and link.doomed:
                    self._lost.set()
                    break
                if source is link.client and (marker := self._marker) and marker in data:
                    link.doomed, self._marker = True, None
                sink.sendall(data)
        link.cut()
