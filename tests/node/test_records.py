"""The records that the kubelet's stand-in is held to are what the real kubelet reports."""

import concurrent.futures

import pytest

from . import records
from .harness import guest, pods
from .harness.cluster import NODE

RECORDS = records.load()


def bring_about(cluster, cause, name):
    """Bring a cause about. Those that are not here lie in the pod's own spec."""
    pod = cluster.find("Pod", name)
    if cause == "no-room":
        neighbour = pods.container(resources={"requests": {"memory": "2Gi"}})
        cluster.add_pod("neighbour", containers=[neighbour])
        cluster.wait_for_pod("neighbour")
    elif cause == "room":
        cluster.delete("Pod", "neighbour")
    elif cause == "memory-in-use":
        cluster.use_memory(pod, 100)
        cluster.wait_for_usage(pod, 100)
    elif cause == "oom-once":
        cluster.use_memory(pod, 100)
    elif cause == "evict":
        cluster.execute(pod, "fallocate -l 30M /data/file")


@pytest.fixture(scope="module")
def replays(shared_cluster, request):
    """The selected records' outcomes. A few run at once, since many steps wait for a timer."""

    def replay(name):
        def cause(word, pod):
            bring_about(shared_cluster, word, pod)

        try:
            records.replay(shared_cluster, NODE, RECORDS[name], cause, timeout=guest.TIMEOUT / 3)
        finally:
            shared_cluster.delete("Pod", name)

    items = [item for item in request.session.items if item.module is request.module]
    names = [item.callspec.params["name"] for item in items]
    threads = concurrent.futures.ThreadPoolExecutor(3)
    yield {name: threads.submit(replay, name) for name in names}
    threads.shutdown(wait=False, cancel_futures=True)


@pytest.mark.parametrize("name", RECORDS)
def test_the_real_kubelet_matches_the_record(replays, name):
    replays[name].result()
