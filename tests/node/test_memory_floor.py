"""The smallest memory limit that the library accepts, against real container runtimes."""

import pytest

from resource_patch._kube.resources import SMALLEST_MEMORY_LIMIT as FLOOR

from .harness import pods


@pytest.mark.parametrize(
    ("runtime", "limits"),
    [
        # At 12Mi, runc starts a container in some runs and not in others.
        ("runc", {FLOOR: "Completed", FLOOR - (3 << 20): "StartError"}),
        ("crun", {FLOOR: "Completed", 1 << 20: "Completed"}),
    ],
)
def test_every_runtime_starts_at_the_floor_and_runc_not_far_below(cluster, runtime, limits):
    containers = [
        pods.container(f"limit-{limit}", command=["true"], resources={"limits": {"memory": limit}})
        for limit in limits
    ]
    runtime_class = cluster.add_runtime_class(runtime)

    cluster.add_pod(
        "floor", containers=containers, restartPolicy="Never", runtimeClassName=runtime_class
    )

    pod = cluster.wait_for_pod(
        "floor", lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed")
    )
    assert {limit: pods.last_exit(pod, f"limit-{limit}") for limit in limits} == limits
