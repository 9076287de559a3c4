"""What comes between a change and its rollback: operators, evictions, quotas and partitions."""

import pytest

from tests.functional.charm.operating import patch
from tests.sandbox import wait_for
from tests.sandbox.jobs import JobRunner

from . import stranding as s
from .test_hooks import OOM, kill_three_times


def running_guards(app):
    return [pod for pod in s.guard_pods(app) if pod["status"]["phase"] == "Running"]


def evict(cluster, pod):
    """The Job controller backs off for 10 s from a container's end, so that lies in the past."""
    ended = {"terminated": {"exitCode": 137, "finishedAt": "2020-01-01T00:00:00Z"}}
    (container,) = pod["status"]["containerStatuses"]
    containers = [{**container, "ready": False, "started": False, "state": ended}]
    status = {"phase": "Failed", "reason": "Evicted", "containerStatuses": containers}
    name = pod["metadata"]["name"]
    cluster.patch("Pod", name, {"status": status}, how="merge", subresource="status")


def test_the_guard_hears_of_a_later_time_and_outlives_its_pod(juju):
    app = s.deploy(juju)
    s.strand(app)
    s.annotate(app, "rollback", "1 day")
    s.wait_until_pending(app)
    with JobRunner(juju.cluster) as runner:
        wait_for(lambda: "leaving pod demo-0" in runner.log or s.failure(app))
        wait_for(lambda: s.jobs(app)[0]["spec"]["activeDeadlineSeconds"] > 86400)
        assert s.failure(app) is None
        (first,) = running_guards(app)
        evict(juju.cluster, first)
        wait_for(lambda: len(runner.containers) == 2, "another pod for the guard")
        s.annotate(app, "rollback", None)
        s.wait_for_rollback(app)
        s.wait_for_no_guard(app)
    assert app.status() == s.NO_ROOM


@pytest.mark.parametrize("short_of", ["node", "quota"])
def test_the_guard_gives_up_a_pod_slot_that_the_new_pod_needs(juju, short_of):
    cluster = juju.cluster
    cluster.add_node("only")
    app = s.deploy(juju)
    app.config({"memory": "2Gi", "resource-rollback": "1h"}, settle=False)
    wait_for(lambda: running_guards(app))
    if short_of == "node":
        cluster.set_allocatable("only", {"pods": "2"})
        cluster.add_tenant("late", node="only", requests={})
    else:
        cluster.add_quota("one", {"pods": "1"})
    with JobRunner(cluster) as runner, app.in_background():
        wait_for(lambda: "may need this pod's slot" in runner.log, lambda: runner.log)
        s.wait_for_no_guard(app)
    s.settle(app)
    assert (app.resources(unit=0)["limits"], s.failure(app)) == ({"memory": "2Gi"}, None)


def test_a_guard_with_a_quota_s_last_pod_gives_way_to_the_next_change(juju):
    app = s.deploy(juju)
    app.config({"memory": "2Gi", "resource-rollback": "1h"})
    (first,) = wait_for(lambda: running_guards(app))  # No program runs, so it does not end.
    juju.cluster.add_quota("two", {"pods": "2"})
    (hook,) = app.config({"memory": "3Gi", "resource-preflight": "strict"}, settle=False)
    assert app.resources()["limits"] == {"memory": "3Gi"}, hook.log
    (job,) = s.jobs(app)
    assert job["metadata"]["name"] != first["metadata"]["labels"]["job-name"]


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
