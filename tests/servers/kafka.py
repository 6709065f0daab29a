"""One Apache Kafka node in KRaft mode, from the jars on Maven Central."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

from tests.servers.process import NotInstalledError, Server, find, free_ports
from tests.servers.proxy import Proxy

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"
PROTOCOLS = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL"
USER, PASSWORD = "monitor", "kafka-test-password"


def jars():
    """The folder of the broker's jars, fetched on first use."""
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    if not folder.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            partial = Path(scratch, "jars")
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
            maven = subprocess.run(
                [find("mvn"), "-B", "-q", "-f", POM, *goal], capture_output=True, text=True
            )
            if maven.returncode:
                raise NotInstalledError(f"Maven could not fetch Kafka:\n{maven.stdout[-2000:]}")
            partial.rename(folder)
    return folder


class Kafka(Server):
    def __init__(self, folder, *, port=None, certificates=None, properties=None, proxied=False):
        """With ``certificates`` it also listens with mutual TLS, and with SASL over TLS.

        If it is ``proxied``, a client that starts at ``proxy.address`` goes through that proxy throughout.
        ``properties`` replaces the configuration, except for where the data is kept.
        """
        plain, behind_proxy, *others = free_ports(5)
        super().__init__(folder, port or plain)
        self.address, self._controller, self.tls_address, self.sasl_address = (
            f"127.0.0.1:{number}" for number in (self.port, *others)
        )
        self._properties = properties or self._single_node()
        if certificates:
            self._properties |= self._secured(certificates)
        self.proxy = Proxy(behind_proxy) if proxied else None
        if proxied:
            direct = self._properties["listeners"]
            self._properties["listeners"] = f"{direct},PROXIED://127.0.0.1:{behind_proxy}"
            self._properties["advertised.listeners"] = f"{direct},PROXIED://{self.proxy.address}"

    def __exit__(self, *error):
        super().__exit__(*error)
        if self.proxy:
            self.proxy.close()

    def _single_node(self):
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self._controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self._controller}",
            "listener.security.protocol.map": PROTOCOLS,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
        }

    def _secured(self, certificates):
        keystore = self.folder / "keystore.pem"
        keystore.write_bytes(certificates.key.read_bytes() + certificates.cert.read_bytes())
        jaas, module = "listener.name.sasl_ssl.{}.sasl.jaas.config", "org.apache.kafka.common.security"
        listeners = f"SSL://{self.tls_address},SASL_SSL://{self.sasl_address}"
        return {
            "listeners": f"{self._properties['listeners']},{listeners}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificates.ca,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            jaas.format("plain"): f'{module}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";',
            jaas.format("scram-sha-512"): f"{module}.scram.ScramLoginModule required;",
        }

    def command(self):
        config, data = self.folder / "server.properties", self.folder / "data"
        properties = self._properties | {"log.dirs": data}
        config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        # The quick compiler and the simple collector leave more of a small machine to the workers.
        java = [find("java"), "-Xmx1G", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jars() / "*"]
        if not data.exists():
            scram = f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"
            options = ["-t", "Y292ZXJ3YXRjaC10ZXN0cw", "-c", config, "--add-scram", scram]
            with self.log.open("a") as log:
                tool = [*java, "kafka.tools.StorageTool", "format", *options]
                subprocess.run(tool, stdout=log, stderr=log, check=False)
        self._starts = self._count_starts()
        return [*java, "kafka.Kafka", config]

    def _count_starts(self):
        return self.log.read_text().count("Kafka Server started")

    def ready(self):
        # The port opens well before the broker answers on it.
        return self._count_starts() > self._starts
