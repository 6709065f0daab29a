"""``python -m tests.consumers.sabotage SIGNAL STEP serve``: a worker that signals itself mid-commit.

It does so once, in its first commit that has messages to send.
"""

import os
import signal
import sys

from coverwatch.cli.main import main
from coverwatch.producers.publisher import Publisher
from coverwatch.state.redis_store import RedisStore

STEPS = ("before-commit", "after-commit", "mid-publish", "after-publish")


def sabotage(number, step):
    commit, publish, commits = RedisStore.commit, Publisher.publish, 0

    def reach(here):
        nonlocal step
        if here == step and commits == 1:
            step = None
            os.kill(os.getpid(), number)

    def sabotaged_commit(self, offsets, messages, homes):
        nonlocal commits
        commits += bool(messages)
        reach("before-commit")
        entry = commit(self, offsets, messages, homes)
        reach("after-commit")
        return entry

    def sabotaged_publish(self, messages, generation):
        half = len(messages) // 2
        publish(self, messages[:half], generation)
        reach("mid-publish")
        publish(self, messages[half:], generation)
        reach("after-publish")

    RedisStore.commit, Publisher.publish = sabotaged_commit, sabotaged_publish


if __name__ == "__main__":
    sabotage(signal.Signals[sys.argv.pop(1)], sys.argv.pop(1))
    main()
