import pytest
from redis import Redis


@pytest.fixture
def client(redis):
    with Redis.from_url(redis.url, protocol=2) as connection:
        yield connection
