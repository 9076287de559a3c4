"""`FakeCluster` as an autoscaled cluster."""

import ops
import pytest

from resource_patch.testing import FakeCluster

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


def test_a_bad_room_names_its_setting():
    with pytest.raises(ValueError, match="autoscaled_room: memory"):
        FakeCluster(autoscaled_room={"memory": "plenty"})
