"""A redis-server, set up as the service wants it."""

import shutil
import subprocess

from tests.servers.process import Server, find, free_ports

DURABLE = "--appendonly", "yes", "--appendfsync", "always"


class Redis(Server):
    def __init__(self, folder, *options, port=None, certificates=None, durable=True):
        """With ``certificates`` it speaks only TLS, and asks for a client certificate."""
        super().__init__(folder, port or free_ports(1)[0])
        self.url = f"{'rediss' if certificates else 'redis'}://127.0.0.1:{self.port}"
        self.options = [
            *(DURABLE if durable else ()),
            "--save",
            "",
            "--repl-diskless-sync-delay",
            0,
            *options,
        ]
        if certificates:
            self.options += ["--port", 0, "--tls-port", self.port, "--tls-ca-cert-file", certificates.ca]
            self.options += ["--tls-cert-file", certificates.cert, "--tls-key-file", certificates.key]
        else:
            self.options += ["--port", self.port]

    def ready(self):
        # The port opens before the data is loaded.
        return self._count_starts() > self._starts

    def _count_starts(self):
        return self.log.read_text().count("Ready to accept connections")

    def back_up(self, file):
        """This and ``restore`` are the steps in docs/operations.md."""
        subprocess.run([find("redis-cli"), "-u", self.url, "--rdb", file], check=True, capture_output=True)

    def restore(self, file):
        self.kill()
        shutil.rmtree(self.folder / "appendonlydir")
        shutil.copy(file, self.folder / "appendonly.aof")
        self.start()

    def command(self):
        self._starts = self._count_starts()
        return [find("redis-server"), *map(str, self.options), "--bind", "127.0.0.1", "--dir", self.folder]
