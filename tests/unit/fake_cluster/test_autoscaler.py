"""`FakeCluster` as an autoscaled cluster."""

import ops
import pytest

from resource_patch import ResourcePatch
from resource_patch._reconcile.scale_up import autoscalers
from resource_patch.testing import FakeCluster
from resource_patch.testing._replies import ApiRefusal
from resource_patch.testing._server import Server

from ..dropin.fixtures import drive, no_waiting_or_network
from ..dropin.new_charm import NewCharm
from ..dropin.old_charm import OldCharm

__all__ = ["drive", "no_waiting_or_network"]


@pytest.fixture
def cluster():
    with FakeCluster(room={"memory": "4Gi"}, autoscaled_room={"memory": "32Gi"}) as cluster:
        yield cluster


@pytest.mark.parametrize("kind", [NewCharm, OldCharm])
def test_a_size_waits_until_the_room_is_there(drive, cluster, kind):
    charm = drive(kind)
    charm.configure({})
    restarts = cluster.restarts
    assert charm.configure({"memory-request": "20Gi"}) == ops.WaitingStatus(
        "waiting for the autoscaler to add a node for memory 20Gi"
    )
    assert charm.fire("update_status").name == "waiting"
    assert (cluster.placeholders, cluster.restarts) == (1, restarts)
    cluster.room = {"memory": "32Gi"}
    assert charm.fire("update_status") == ops.ActiveStatus()
    assert (cluster.placeholders, cluster.in_force()["requests"]["memory"]) == (0, "20Gi")


def test_a_size_beyond_any_new_node_is_declined(drive, cluster):
    charm = drive(NewCharm)
    charm.configure({"memory-request": "40Gi"})
    status = charm.fire("update_status")
    assert status.message.startswith("the autoscaler adds no node for memory 40Gi: 1 Insufficient")
    assert (status.name, cluster.placeholders, cluster.pending) == ("blocked", 0, [])


def test_a_charm_that_may_not_use_jobs_changes_only_with_rollback_off(drive, cluster, monkeypatch):
    answer = Server._answer

    def without_jobs(self, request):
        if "/jobs" in request.url.path:
            raise ApiRefusal(
                403, 'jobs.batch is forbidden: User "charm" cannot use resource "jobs"'
            )
        return answer(self, request)

    monkeypatch.setattr(Server, "_answer", without_jobs)
    charm = drive(NewCharm, options=["memory-request", "resource-rollback"])
    charm.configure({})
    assert charm.configure({"memory-request": "20Gi"}).message.startswith("cannot ask for a node")
    assert charm.configure({"memory-request": "1Gi"}).message.startswith("no guard can run")
    unguarded = {"memory-request": "1Gi", "resource-rollback": "off"}
    assert charm.configure(unguarded) == ops.ActiveStatus()


def test_the_node_on_its_way_may_take_its_group_to_the_maximum(drive, cluster, monkeypatch):
    verdicts = []

    class Checking(NewCharm):
        def on_collect_status(self, event):
            verdicts.append(self.resources.check_config({}).message)
            super().on_collect_status(event)

    charm = drive(Checking)
    charm.configure({"memory-request": "20Gi"})
    monkeypatch.setattr(autoscalers, "_are_groups_full", lambda _: True)
    assert charm.fire("update_status").name == "waiting"
    assert verdicts[-1] == "no node fits memory 20Gi now, but the autoscaler may add one"


def test_with_no_time_to_wait_nobody_is_asked(drive, cluster):
    class Impatient(ops.CharmBase):
        def __init__(self, framework):
            super().__init__(framework)
            self.resources = ResourcePatch.from_config(self, "workload", scale_up_timeout=0)
            framework.observe(self.on.collect_unit_status, self.collect)

        def collect(self, event):
            event.add_status(self.resources.get_status())

    status = drive(Impatient).configure({"memory-request": "20Gi"})
    assert status.message.startswith("memory 20Gi fits no node")


def test_a_bad_room_names_its_setting():
    with pytest.raises(ValueError, match="autoscaled_room: memory"):
        FakeCluster(autoscaled_room={"memory": "plenty"})
