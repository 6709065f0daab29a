import pytest

from tests.gateway.feeds import T0, Bench


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture(scope="session")
def new_monitor():
    from coverwatch import Monitor
    from coverwatch.model.folder import Model

    model = Model.load()
    return lambda now=T0 + 400 * 86_400, **settings: Monitor(model, clock=lambda: now, **settings)
