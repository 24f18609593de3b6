"""A real scheduler and real worker processes, on loopback."""

import pytest
from cluster_support import local_client

import cuzk_nb as cz


@pytest.fixture(scope="module")
def shared_client():
    with local_client(2) as client:
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2, timeout=60)
    return shared_client


@pytest.fixture(scope="module")
def one_worker():
    with local_client(1) as client:
        yield client


@pytest.fixture(scope="module")
def chain():
    @cz.circuit
    def chain(x: cz.Public, y: cz.Private):
        cz.assert_equal(x, y)
        for _ in range(500):
            y = y * y + 1
        return y

    return chain


@pytest.fixture(scope="module")
def key(chain):
    return cz.setup(chain, backend="cpu")
