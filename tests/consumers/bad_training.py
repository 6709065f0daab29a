"""Stand-ins for the trainer's process, in a module that is quick to import."""

import os
import signal

from coverwatch.consumers import training_process


def dies(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def raises(*arguments):
    training_process._refresh = lambda setup, site: {}[site]
    training_process.train(*arguments)


def hangs(*arguments):
    training_process._refresh = lambda setup, site: signal.pause()
    training_process.train(*arguments)
