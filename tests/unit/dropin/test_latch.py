"""The unit is Blocked while a failure lasts, whatever the charm sets, and no longer."""

import time
from unittest import mock

import ops
import pytest

from resource_patch.testing import FakeCluster
from resource_patch.testing._server import Server

from .drivers import UnderContext
from .gated_charm import GatedCharm
from .old_charm import OldCharm

SERVING = ops.ActiveStatus("serving")


class EventsOnly(OldCharm):
    def __init__(self, framework):
        super().__init__(framework)
        framework.observe(self.on.start, self.on_start)
        framework.observe(self.on.upgrade_charm, self.on_upgrade_charm)

    def on_start(self, _):
        self.unit.status = SERVING

    def on_upgrade_charm(self, _):
        self.unit.status = ops.BlockedStatus("needs a database")

    def on_patch_failed(self, event):
        self.unit.status = ops.BlockedStatus(f"{event.handle.parent.parent.key}: {event.message}")

    def on_collect_status(self, event):
        pass


class Remembering(OldCharm):
    """Keeps the failure in its own state, and forgets it only on config-changed."""

    stored = ops.StoredState()

    def __init__(self, framework):
        super().__init__(framework)
        self.stored.set_default(failure="")
        framework.observe(self.on.config_changed, self.on_config_changed)

    def on_config_changed(self, _):
        if self.resources.is_ready():
            self.stored.failure = ""

    def on_patch_failed(self, event):
        self.stored.failure = event.message

    def on_collect_status(self, event):
        event.add_status(ops.BlockedStatus(self.stored.failure) if self.stored.failure else SERVING)


class Deaf(GatedCharm):
    def on_patch_failed(self, event):
        pass


class Collecting(Deaf):
    own = SERVING

    def __init__(self, framework):
        super().__init__(framework)
        framework.observe(self.on.collect_unit_status, self.on_collect_status)

    def on_collect_status(self, event):
        event.add_status(self.own)


@pytest.fixture
def cluster():
    with FakeCluster() as cluster:
        yield cluster


@pytest.mark.parametrize("containers", [["workload"], ["workload", "sidecar"]])
def test_a_passing_denial_leaves_the_status_as_it_was(drive, cluster, containers):
    charm = drive(EventsOnly, containers)
    charm.fire()
    assert charm.fire("start") == SERVING
    cluster.trusted = False
    assert charm.fire("update_status") == SERVING
    assert "juju trust" in charm.fire("update_status").message
    assert "is not an amount" in charm.configure({"cpu": "lots"}).message
    cluster.trusted = True
    assert charm.fire("update_status").name == "blocked"
    assert charm.configure({"cpu": None}) == SERVING


def test_a_status_that_the_charm_has_set_since_stays(drive, cluster):
    charm = drive(EventsOnly)
    charm.configure({"cpu": "lots"})
    own = charm.fire("upgrade_charm")
    assert charm.configure({"cpu": "1"}) == own


def test_the_charms_own_blocked_status_comes_back(drive, cluster):
    charm = drive(EventsOnly)
    own = charm.fire("upgrade_charm")
    assert charm.configure({"cpu": "lots"}) != own
    assert charm.configure({"cpu": "1"}) == own


@pytest.mark.parametrize("containers", [["workload"], ["workload", "sidecar"]])
def test_a_denial_at_one_update_status_does_not_latch_in_the_charm(drive, cluster, containers):
    charm = drive(Remembering, containers)
    charm.fire()
    for trusted in (False, True, False):
        cluster.trusted = trusted
        assert charm.fire("update_status") == SERVING
    assert "juju trust" in charm.fire("update_status").message
    cluster.trusted = True
    assert charm.fire() == SERVING
    cluster.trusted = False
    assert "juju trust" in charm.fire().message


@pytest.mark.parametrize("containers", [["workload"], ["workload", "sidecar"]])
def test_an_api_server_that_is_away_does_not_clear_the_cause(drive, cluster, containers):
    cluster.room = {"memory": "4Gi"}
    charm = drive(EventsOnly, containers)
    charm.fire("start")
    refused = charm.configure({"memory-request": "9Gi"})
    cluster.reachable = False
    status = charm.fire("update_status")
    assert status.name == "waiting" and "unavailable" in status.message
    cluster.reachable = True
    assert charm.fire("update_status") == refused
    cluster.reachable = False
    assert charm.configure({"memory-request": None}) == status
    cluster.reachable = True
    assert charm.fire("update_status") == SERVING


def test_the_status_is_back_before_a_rollout_takes_our_memory_of_it(drive, cluster):
    charm = drive(EventsOnly)
    charm.fire("start")
    charm.configure({"cpu": "lots"})
    cluster.rolling_out = True
    assert charm.configure({"cpu": "1"}) == SERVING


def test_a_blocked_status_from_an_earlier_pod_is_taken_back_too(cluster):
    cluster.trusted = False
    with UnderContext(EventsOnly) as charm:
        refused = charm.fire()
        charm.replace_pod()
        assert charm.fire() == refused
        cluster.trusted = True
        assert charm.fire() == ops.ActiveStatus()


@pytest.mark.parametrize("charm_type", [GatedCharm, Deaf])
@pytest.mark.parametrize(
    ("memory", "trusted", "cause"),
    [("9Gi", True, "fits no node"), ("2g", True, "decimal or binary"), ("1Gi", False, "trust")],
)
def test_the_workload_starts_and_the_unit_says_why(
    drive, cluster, charm_type, memory, trusted, cause
):
    cluster.room, cluster.trusted = {"memory": "4Gi"}, trusted
    charm = drive(charm_type)
    status = charm.configure({"memory-request": memory})
    assert charm.charm.has_started and status.name == "blocked" and cause in status.message
    for hook in ("start", "leader_elected", "update_status", "stop"):
        assert charm.fire(hook) == status
    cluster.trusted = True
    assert charm.configure({"memory-request": "1Gi"}) == SERVING


def test_the_workload_starts_during_a_fault_but_not_before_a_rollout(drive, cluster):
    cluster.reachable = False
    charm = drive(GatedCharm)
    assert charm.fire() == SERVING
    cluster.reachable = cluster.rolling_out = True
    assert charm.configure({"memory": "1Gi"}) == ops.WaitingStatus("waiting for the patch")


@pytest.mark.parametrize("charm_type", [GatedCharm, Deaf])
def test_the_charms_latest_status_comes_back(drive, cluster, charm_type):
    cluster.trusted = False
    charm = drive(charm_type)
    charm.fire()
    charm.fire("leader_elected")
    cluster.trusted = True
    assert charm.fire("update_status") == ops.ActiveStatus("leading")


def test_the_charms_own_blocked_status_is_never_covered(drive, cluster):
    cluster.trusted = False
    charm, own = drive(Deaf), ops.BlockedStatus("needs a driver")
    charm.fire()
    assert charm.configure({"gpu": "1"}) == charm.fire("update_status") == own
    cluster.trusted = True
    assert charm.fire("update_status") == own


def test_our_status_follows_a_new_cause(drive, cluster):
    cluster.room, cluster.trusted = {"memory": "4Gi"}, False
    charm = drive(Deaf)
    charm.configure({"memory-request": "9Gi"})
    cluster.trusted = True
    assert "fits no node" in charm.fire("update_status").message


def test_a_collected_status_is_covered_unless_it_is_blocked(drive, cluster, monkeypatch):
    charm = drive(Collecting)
    assert "decimal or binary" in charm.configure({"memory": "2g"}).message
    assert "decimal or binary" in charm.fire("leader_elected").message
    assert charm.configure({"memory": None}) == SERVING
    charm.configure({"memory": "2g"})
    monkeypatch.setattr(Collecting, "own", ops.BlockedStatus("needs a database"))
    assert charm.fire("leader_elected") == charm.fire() == Collecting.own


@pytest.mark.parametrize("charm_type", [EventsOnly, GatedCharm, Deaf])
def test_a_later_pod_that_never_saw_the_cause_takes_our_status_away(cluster, charm_type):
    cluster.trusted = False
    charm = UnderContext(charm_type)
    refused = charm.fire()
    charm.replace_pod()
    cluster.trusted = True
    assert charm.fire("install") == refused  # This hook does not look.
    assert charm.fire("update_status") == ops.ActiveStatus()


def test_a_later_pod_leaves_the_charms_own_blocked_status(cluster):
    charm = UnderContext(GatedCharm)
    own = charm.configure({"gpu": "1"})
    charm.replace_pod()
    assert charm.fire("update_status") == own == ops.BlockedStatus("needs a driver")


@pytest.mark.parametrize("memory", ["1Gi", "9Gi"])
def test_keeping_the_status_takes_no_request(drive, cluster, memory):
    cluster.room = {"memory": "4Gi"}
    charm = drive(GatedCharm)
    charm.configure({"memory-request": memory})
    with mock.patch("time.time", return_value=time.time() + 3600):  # The change is proven.
        charm.fire("update_status")
        with mock.patch.object(Server, "send") as send:
            status = charm.fire("leader_elected")
    assert not send.called and status.name == ("active" if memory == "1Gi" else "blocked")
