"""Taking turns when requests are slow. The clock and the other application are scripted."""

import copy
import json
import types

import pytest

from resource_patch._errors import Conflict
from resource_patch._reconcile import turn
from resource_patch._reconcile.state import ANNOUNCED, CHANGES
from resource_patch._reconcile.snapshot import Snapshot


def statefulset(name, announced=None):
    annotations = {CHANGES: json.dumps({ANNOUNCED: announced})}
    metadata = {"name": name, "namespace": name, "uid": name, "annotations": annotations}
    return {"metadata": metadata, "spec": {"template": {}}, "status": {}}


class Cluster:
    """Stands for the clock, our StatefulSet's client, and an API that allows only listings."""

    name = namespace = "ours"

    def __init__(self):
        self.api, self.now, self.listing_takes = self, 1000.0, 0
        self.live, self.other = Snapshot(statefulset("ours"), []), statefulset("other")
        self.after_listing = lambda: None

    def sleep(self, seconds):
        self.now += seconds

    def items(self, where, query=None):
        seen = copy.deepcopy(self.other)
        self.after_listing()
        self.sleep(self.listing_takes)
        yield seen

    def annotate(self, live, changes):
        self.live = Snapshot(statefulset("ours", changes[ANNOUNCED]), [])
        return self.live

    def other_writes(self):
        self.other = statefulset("other")
        self.other["metadata"]["generation"] = self.now


@pytest.fixture
def cluster(monkeypatch):
    cluster = Cluster()
    clock = {"time": lambda: cluster.now, "monotonic": lambda: cluster.now, "sleep": cluster.sleep}
    monkeypatch.setattr(turn, "time", types.SimpleNamespace(**clock))
    monkeypatch.setattr(turn, "wait_time", float)
    return cluster


@pytest.fixture
def ours(cluster):
    """A hook whose check has just begun."""
    ours = turn.Turn(cluster)
    ours.other_rollouts(cluster.live)
    return ours


def test_an_announcement_that_expires_during_our_listing_still_counts(cluster, ours):
    cluster.other = statefulset("other", {"at": 1, "until": cluster.now + 2})
    cluster.listing_takes, cluster.after_listing = 3, cluster.other_writes
    with pytest.raises(Conflict):
        ours.take(cluster.live)


def test_nothing_is_written_once_our_announcement_has_expired(cluster, ours):
    ours.take(cluster.live)
    ours.confirm()
    cluster.sleep(turn.LIFETIME)
    with pytest.raises(Conflict):
        ours.confirm()
    ours.take(cluster.live)
    ours.confirm()


def test_an_announcement_leaves_time_for_writes_that_are_as_slow_as_the_check(cluster, ours):
    cluster.other = statefulset("other", {"at": 2000, "until": cluster.now + 60})
    cluster.sleep(20)
    cluster.listing_takes = 1
    ours.take(cluster.live)
    cluster.sleep(40)
    ours.confirm()


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_busy_cluster_costs_a_third_check_only_if_our_announcement_has_lapsed(
    cluster, ours, has_expired
):
    cluster.other_writes()
    with pytest.raises(Conflict):
        ours.take(cluster.live)
    cluster.sleep(turn.LIFETIME + (1 if has_expired else -1))
    cluster.other_writes()
    if has_expired:
        with pytest.raises(Conflict):
            ours.take(cluster.live)
    assert ours.take(cluster.live) is cluster.live
