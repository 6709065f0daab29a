"""Where things are kept in Redis."""

from __future__ import annotations

from importlib.resources import files

from redis import Redis
from redis.commands.core import Script

LAYOUT = 1


class Keys:
    def __init__(self, namespace: str) -> None:
        self._prefix = f"{namespace}:{LAYOUT}"
        # The one key without the version, so that any release can tell which layout it has met.
        self.meta = f"{namespace}:meta"
        self.outbox = f"{self._prefix}:outbox"
        self.counters = f"{self._prefix}:counters"

    def partition(self, name: str) -> str:
        """A hash: its owner, the next offset to read, and the receipt of the last commit."""
        return f"{self._prefix}:partition:{name}"

    def documents(self, table: str) -> str:
        """Followed by a document's id, a hash of its fields."""
        return f"{self._prefix}:table:{table}:"

    def receipt(self, commit: bytes) -> str:
        """Proof, for a few minutes, of a commit that was made without a partition."""
        return f"{self._prefix}:receipt:{commit.hex()}"

    def list(self, table: str, name: str) -> str:
        """A sorted set of ids by rank."""
        return f"{self._prefix}:list:{table}:{name}"

    def timers(self, table: str, partition: str) -> str:
        """A sorted set of ids by due time. The partition's owner attends to them."""
        return f"{self._prefix}:timers:{table}:{partition}"


def script(client: Redis, name: str) -> Script:
    return client.register_script(files("coverwatch.state").joinpath(f"{name}.lua").read_text("utf-8"))
