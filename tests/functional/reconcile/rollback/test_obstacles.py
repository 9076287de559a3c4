"""What comes between a change and its rollback: operators, evictions, quotas and partitions."""

import pytest

from tests.functional.charm.operating import patch
from tests.sandbox import wait_for
from tests.sandbox.jobs import JobRunner

from . import stranding as s
from .test_hooks import OOM, kill_three_times


def test_the_guard_hears_of_a_later_time_and_outlives_its_pod(juju):
    app = s.deploy(juju, prelude=s.BRISK)
    s.strand(app)
    s.annotate(app, "rollback", "1 day")
    s.wait_until_pending(app)
    with JobRunner(juju.cluster) as runner:
        wait_for(lambda: "leaving pod demo-0" in runner.log or s.failure(app))
        assert s.failure(app) is None
        (first,) = s.running_guards(app)
        s.evict(juju.cluster, first)
        wait_for(lambda: len(runner.containers) == 2, "another pod for the guard")
        s.annotate(app, "rollback", None)
        s.wait_for_rollback(app)
        s.wait_for_no_guard(app)
    assert app.status() == s.NO_ROOM


@pytest.mark.parametrize("short_of", ["node", "quota"])
def test_a_guard_that_is_left_with_the_last_pod_slot_rolls_back_and_frees_it(juju, short_of):
    cluster = juju.cluster
    cluster.add_node("only")
    app = s.deploy(juju, prelude=s.BRISK)
    app.config(s.LARGE, settle=False)
    if short_of == "node":
        cluster.set_allocatable("only", {"pods": "2"})
        cluster.add_tenant("late", node="only", requests={})
    else:
        cluster.add_quota("one", {"pods": "1"})
    with JobRunner(cluster):
        s.wait_for_rollback(app)
    assert app.status().message.startswith("memory 3Gi rolled back")
    assert (app.resources(unit=0)["limits"], s.jobs(app)) == ({"memory": "1Gi"}, [])


def test_a_guard_with_a_quota_s_last_pod_serves_the_next_change(juju):
    app = s.deploy(juju)
    app.config({"memory": "2Gi", "memory-request": "2Gi", "resource-rollback": "1h"})
    (first,) = s.running_guards(app)  # No program runs, so it does not end.
    juju.cluster.add_quota("two", {"pods": "2"})
    (hook,) = app.config({**s.LARGE, "resource-preflight": "strict"}, settle=False)
    assert app.resources()["limits"] == {"memory": "3Gi"}, hook.log
    assert [pod["metadata"]["uid"] for pod in s.guard_pods(app)] == [first["metadata"]["uid"]]


def test_pods_go_back_in_place_behind_another_manager_s_partition(juju):
    app = s.deploy(
        juju, config={"memory": "1Gi", "memory-request": "50Mi", "resize-mode": "in-place"}
    )
    before, uids = app.resources(), app.uids()
    juju.cluster.kubelet.backoff = 0.02
    app.config({"memory": "64Mi"})
    patch(app, {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}, "refresh")
    kill_three_times(app, {})
    wait_for(lambda: app.fire("update-status") and s.failure(app), "a rollback")
    wait_for(lambda: juju.cluster.kubelet.cgroup(app.pod(), "workload") == before)
    assert (app.fire("update-status").status, app.resources()["limits"]) == (
        OOM,
        {"memory": "64Mi"},
    )

    patch(app, {"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}}, "refresh")
    wait_for(lambda: app.fire("update-status") and app.resources() == before)
    assert (app.status(), app.uids()) == (OOM, uids)
