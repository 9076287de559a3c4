import contextlib
import os

import hypothesis
import pytest

from tests.sandbox import Cluster, FaultProxy, Juju, binaries

# The same examples on every run, and no failure because the machine is busy.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=["sandbox", "jubilant", "pytest-operator"],
        default="sandbox",
        help="what tests/integration runs on; all but the sandbox need a Juju controller",
    )


def pytest_configure(config):
    # Workers and their servers wake each other constantly, and preempting costs them CPU time.
    if hasattr(config, "workerinput") and hasattr(os, "SCHED_BATCH"):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def pytest_itemcollected(item):
    if item.nodeid.startswith(("tests/functional/", "tests/integration/")):
        item.add_marker("functional")
        if item.path.stem.endswith(("_differential", "_matrix", "_trial")):
            item.add_marker("random")


def pytest_collection_modifyitems(items):
    # The longest tests go first, so that no core idles while the last one ends.
    longest = ("test_charm_refresh", "test_demo", "test_interruptions", "test_webhook_faults")
    items.sort(key=lambda item: item.path.stem not in longest)


@pytest.fixture(scope="session")
def chosen_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def running_clusters(request):
    """A function from a version to its cluster. An idle one takes CPU time, so others end soon."""
    clusters = {}
    with contextlib.ExitStack() as stack:

        def get(version):
            if version == binaries.kubernetes_version():
                return request.getfixturevalue("chosen_cluster")
            if version not in clusters:
                clusters[version] = stack.enter_context(Cluster(version))
            return clusters[version]

        yield get


@pytest.fixture
def cluster_of(running_clusters):
    """A function from a version, such as "1.29", to an empty cluster."""
    used = set()

    def get(version):
        cluster = running_clusters(version)
        used.add(cluster)
        return cluster

    yield get
    for cluster in used:
        cluster.reset()


@pytest.fixture
def cluster(cluster_of):
    """An empty cluster, with no nodes, of the version in SANDBOX_KUBERNETES."""
    return cluster_of(binaries.kubernetes_version())


@pytest.fixture
def juju(cluster):
    return Juju(cluster)


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster) as proxy:
        yield proxy
