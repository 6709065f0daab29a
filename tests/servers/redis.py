"""A redis-server, set up as the service wants it."""

from tests.servers.process import Server, find, free_ports

DURABLE = "--appendonly", "yes", "--appendfsync", "always"


class Redis(Server):
    def __init__(self, folder, *options, port=None, certificates=None, durable=True):
        """With ``certificates`` it speaks only TLS, and asks for a client certificate."""
        super().__init__(folder, port or free_ports(1)[0])
        self.url = f"{'rediss' if certificates else 'redis'}://127.0.0.1:{self.port}"
        self.options = [*(DURABLE if durable else ()), "--save", "", *options]
        if certificates:
            self.options += ["--port", 0, "--tls-port", self.port, "--tls-ca-cert-file", certificates.ca]
            self.options += ["--tls-cert-file", certificates.cert, "--tls-key-file", certificates.key]
        else:
            self.options += ["--port", self.port]

    def command(self):
        return [find("redis-server"), *map(str, self.options), "--bind", "127.0.0.1", "--dir", self.folder]
