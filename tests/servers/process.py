"""What the servers have in common: a child process that listens on a port."""

import shutil
import socket
import subprocess
import time


class NotInstalledError(Exception):
    pass


def find(program):
    if path := shutil.which(program):
        return path
    raise NotInstalledError(f"{program} is not installed")


def free_ports(count):
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what, seconds=120, pause=0.05):
    """Return the condition's first true value. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
    return value


class Server:
    """Runs inside ``with``. Its data outlives the process, so it can be killed and started again."""

    def __init__(self, folder, port):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = port
        self.log = folder / "server.log"
        self.process = None

    def command(self):
        raise NotImplementedError

    def ready(self):
        return listening(self.port)

    def start(self):
        if listening(self.port):
            raise RuntimeError(f"port {self.port} is taken")
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd=self.folder)
        wait_for(lambda: self.process.poll() is not None or self.ready(), f"port {self.port}")
        if self.process.poll() is not None:
            raise RuntimeError(f"the server did not start:\n{self.log.read_text()[-3000:]}")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
