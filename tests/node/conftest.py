import contextlib
import os
import pathlib

import pytest

from tests.sandbox import binaries

from .harness.cluster import NodeCluster, started


def pytest_addoption(parser):
    parser.addoption("--numa", action="store_true", help="also boot a guest with two NUMA zones")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "test_numa.py" and not config.getoption("--numa")) or None


@pytest.fixture(scope="session")
def running_node():
    """The one guest: a new one, or the one that `python -m tests.node` keeps."""
    with contextlib.ExitStack() as stack:
        kept = os.environ.get("SANDBOX_NODE")
        try:
            folder = kept or stack.enter_context(started(binaries.kubernetes_version()))
        except RuntimeError as error:  # Say it once, not for every test.
            pytest.exit(str(error), pytest.ExitCode.TESTS_FAILED)
        yield stack.enter_context(NodeCluster(pathlib.Path(folder)))


@pytest.fixture
def cluster(running_node):
    """A cluster whose real node runs no pod."""
    running_node.reset()
    return running_node


@pytest.fixture(scope="module")
def shared_cluster(running_node):
    """The same, for a module whose tests share their pods. They must not use `cluster`."""
    running_node.reset()
    return running_node
