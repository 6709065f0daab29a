import pytest

from coverwatch import Monitor
from coverwatch.model.folder import Model
from coverwatch.simulation.timeline import START


class Clock:
    now = START + 1_000 * 3_600

    def __call__(self):
        return self.now


@pytest.fixture(scope="session")
def model():
    return Model.load()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def new_monitor(model, clock):
    return lambda **settings: Monitor(settings.pop("model", model), clock=clock, **settings)


@pytest.fixture
def monitor(new_monitor):
    return new_monitor()
