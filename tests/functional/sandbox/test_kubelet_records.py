"""The kubelet stand-in reports what the real one was recorded to."""

import pytest

from tests.node import records


@pytest.mark.parametrize("record", records.load().values(), ids=lambda record: record["name"])
def test_the_stand_in_matches_the_record(cluster_of, record):
    cluster = cluster_of("1.34")
    cluster.add_node("node", **records.NODE_SIZE)
    kubelet = cluster.kubelet
    causes = {
        "crash": kubelet.crash,
        "oom": kubelet.oom_kill,
        "oom-once": lambda pod: kubelet.oom_kill(pod, times=1),
        "start-error": kubelet.fail_start,
        "sandbox-failure": kubelet.fail_sandbox,
        "evict": kubelet.evict,
        "reject": kubelet.reject,
        "out-of-memory": lambda pod: kubelet.reject(pod, reason="OutOfmemory"),
        "memory-in-use": lambda pod: kubelet.use_memory("100Mi", pod),
        "no-room": lambda _: cluster.add_tenant("large", node="node", requests={"memory": "3Gi"}),
        "room": lambda _: cluster.delete("Pod", "large"),
    }
    records.replay(
        cluster,
        "node",
        record,
        lambda word, pod: causes[word](pod),
        ignore=["volumeMounts"],
        timeout=60,
    )
