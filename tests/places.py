"""The three places for shelves: memory, spill files, and a cluster of two processes on loopback."""

import logging
from contextlib import contextmanager

import pytest

from downslope.rows.shelves import Place


@contextmanager
def start_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def client():
    """Shared by all tests. One that kills a worker must wait for its replacement."""
    with start_cluster() as client:
        yield client


@pytest.fixture(params=["memory", "spilled", "cluster"])
def place(request):
    """With a limit of 0, all but the tiniest items are spilled."""
    if request.param == "cluster":
        return Place(client=request.getfixturevalue("client"))
    return Place(0 if request.param == "spilled" else None)
