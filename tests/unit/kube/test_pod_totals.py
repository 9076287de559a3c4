"""What a whole pod requests, and its quality-of-service class."""

import pytest

from resource_patch._kube.pod_totals import as_granted, pod_total
from resource_patch._kube.qos import qos_class
from resource_patch._preflight.scheduler.model import Pod

from ..preflight.plain import container, pod


def cpu(name, amount, **fields):
    return container(name, {"cpu": amount}, **fields)


def test_an_init_container_runs_beside_only_the_sidecars_before_it():
    sidecar, init = cpu("side", "2", restartPolicy="Always"), cpu("init", "4")
    assert pod_total(pod(cpu=1, initContainers=[sidecar, init])) == {"cpu": 6000}
    assert pod_total(pod(cpu=1, initContainers=[init, sidecar])) == {"cpu": 4000}
    assert pod_total(pod(cpu=3, initContainers=[init, sidecar])) == {"cpu": 5000}


def test_pod_level_requests_replace_the_sum_and_overhead_comes_last():
    sized = pod(cpu=1, resources={"requests": {"cpu": "3"}}, overhead={"cpu": "250m"})
    assert pod_total(sized) == {"cpu": 3250}
    assert pod_total(sized, "limits") == {}


def test_fractions_of_a_byte_are_summed_before_they_are_rounded():
    halves = [container(name, {"memory": "0.9Gi"}) for name in "abcde"]
    assert Pod.of(pod(containers=halves)).requests == {"memory": 4.5 * 2**30}


@pytest.mark.parametrize(
    ("wanted", "allocated", "in_force", "pending", "counted", "granted"),
    [
        ("3", "1", "1", "Deferred", 3, 1),
        ("3", "1", "1", "Infeasible", 1, 1),
        ("1", "1", "3", None, 3, 3),
        ("1", "3", "2", None, 3, 3),
    ],
)
def test_a_resize_under_way(wanted, allocated, in_force, pending, counted, granted):
    entry = {**cpu("main", in_force), "allocatedResources": {"cpu": allocated}}
    conditions = [{"type": "PodResizePending", "reason": pending}] if pending else []
    resizing = pod(cpu=wanted, status={"containerStatuses": [entry], "conditions": conditions})
    assert pod_total(resizing) == {"cpu": counted * 1000}
    assert pod_total(as_granted(resizing)) == {"cpu": granted * 1000}


def test_the_class_takes_init_containers_and_pod_level_resources_into_account():
    both = {"cpu": "1", "memory": "1Gi"}
    fixed = [container("main", both, both)]
    assert qos_class(pod(containers=[container(requests={"cpu": "0"})])) == "BestEffort"
    assert qos_class(pod(containers=fixed)) == "Guaranteed"
    assert qos_class(pod(containers=fixed, initContainers=[container("init")])) == "Burstable"
    assert qos_class(pod(resources={"requests": both, "limits": both})) == "Guaranteed"


def test_a_resize_of_the_pod_or_of_an_init_container_counts_at_the_larger_size():
    small, large = {"requests": {"cpu": "1"}}, {"requests": {"cpu": "3"}}
    for wanted, in_force in ((small, large), (large, small)):
        whole = pod(resources=wanted, status={"resources": in_force})
        statuses = {"initContainerStatuses": [{"name": "init", "resources": in_force}]}
        init = pod(initContainers=[{"name": "init", "resources": wanted}], status=statuses)
        assert Pod.of(whole).requests == Pod.of(init).requests == {"cpu": 3000}
