"""Stand-ins for the trainer's process, in a module that is quick to import."""

import os
import signal

from coverwatch.consumers.training_process import train


def dies(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def raises(setup, site, sender):
    train(b"not a pickle", site, sender)


def hangs(*_):
    signal.pause()
