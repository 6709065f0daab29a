"""Makes a worker signal itself at one step of its commit."""

import os
import sys

from coverwatch.producers.publisher import Publisher
from coverwatch.state.redis_store import RedisStore

STEPS = ("before-commit", "after-commit", "mid-publish", "after-publish", "after-claim")
SIGNALLED = "signalled itself"


def sabotage(number, step, topic):
    """It does so once: the first time that it reaches the step with a message for this topic in hand."""
    claim, commit, publish = RedisStore.claim, RedisStore.commit, Publisher.publish

    def reach(here, messages=None):
        nonlocal step
        if here == step and (messages is None or any(each[0] == topic for each in messages)):
            step = None
            print(SIGNALLED, file=sys.stderr, flush=True)
            os.kill(os.getpid(), number)

    def sabotaged_claim(self, starts):
        claim(self, starts)
        reach("after-claim")

    def sabotaged_commit(self, offsets, messages, *rest):
        reach("before-commit", messages)
        entry = commit(self, offsets, messages, *rest)
        reach("after-commit", messages)
        return entry

    def sabotaged_publish(self, messages, stamp):
        half = len(messages) // 2
        publish(self, messages[:half], stamp)
        reach("mid-publish", messages)
        publish(self, messages[half:], stamp)
        reach("after-publish", messages)

    RedisStore.claim, RedisStore.commit = sabotaged_claim, sabotaged_commit
    Publisher.publish = sabotaged_publish
