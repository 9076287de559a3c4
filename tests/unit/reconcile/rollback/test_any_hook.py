"""Which hooks take a change back, and whose settings they follow. Unit 1's new pod is Pending."""

import contextlib
import time

import ops
import pytest

import resource_patch
from resource_patch._fake_cluster.server import Server
from resource_patch._reconcile.rollback.record import read_change
from resource_patch.testing import FakeCluster
from tests.unit.dropin.drivers import OPTIONS, UnderContext
from tests.unit.dropin.new_charm import NewCharm
from tests.unit.dropin.old_charm import OldCharm

SMALL, LARGE = ({"memory": size, "memory-request": size} for size in ("1Gi", "3584Mi"))


def never_asking(**settings):
    class Charm(ops.CharmBase):
        def __init__(self, framework):
            super().__init__(framework)
            self.resources = resource_patch.ResourcePatch.from_config(self, "workload", **settings)

    return Charm


@pytest.fixture
def wait(monkeypatch):
    def wait(seconds):
        later = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: later)

    return wait


@pytest.fixture
def requests(monkeypatch):
    sent, send = [], Server.send
    monkeypatch.setattr(Server, "send", lambda s, r, t: sent.append(r.method) or send(s, r, t))
    return sent


@contextlib.contextmanager
def stranded(charm_type):
    unit = UnderContext(charm_type, options=[*OPTIONS, "resource-rollback"], units=2)
    with FakeCluster(room={"memory": "4Gi"}) as cluster:
        unit.configure(SMALL)
        unit.configure({**LARGE, "resource-preflight": "warn"})
        assert cluster.pending == [1]
        yield unit, cluster


def change(cluster):
    return read_change(cluster._statefulset().as_object())


@pytest.mark.parametrize("charm_type", [NewCharm, OldCharm])
def test_any_hook_takes_it_back_and_tells_the_charm(charm_type, wait, requests):
    with stranded(charm_type) as (unit, cluster):
        unit.fire("leader_elected")
        assert cluster.pending == [1]
        wait(121)
        status = unit.fire("leader_elected")
        assert (cluster.pending, status.name) == ([], "blocked")
        assert unit.charm.failures == [status.message]
        assert "rolled back: no node had room" in status.message
        requests.clear()
        assert (unit.fire("start"), unit.charm.failures, requests) == (status, [], ["GET"] * 2)


@pytest.mark.parametrize("charm_type", [NewCharm, OldCharm])
def test_so_does_a_hook_whose_query_is_the_first_to_see_the_change(charm_type, wait):
    with stranded(charm_type) as (unit, cluster):
        unit.replace_pod()
        wait(121)
        unit.fire("collect_unit_status")
        assert cluster.pending == [1]
        unit.replace_pod()
        unit.fire("leader_elected")
        assert cluster.pending == []


def test_a_charm_that_never_asks_makes_requests_only_while_a_change_may_fail(wait, requests):
    with stranded(never_asking()) as (unit, cluster):
        wait(121)
        unit.fire("start")
        assert cluster.pending == []
        unit.configure({"memory": "512Mi", "memory-request": "512Mi"})
        counts = []
        for seconds in (0, 1201, 0):
            wait(seconds)
            requests.clear()
            unit.fire("start")
            counts.append(len(requests))
        assert counts == [2, 2, 0]


@pytest.mark.parametrize("memory", [LARGE["memory"], "lots"])
def test_a_later_time_is_heard_and_recorded_for_the_guard(wait, memory):
    with stranded(NewCharm) as (unit, cluster):
        wait(121)
        unit.configure({"resource-rollback": "1h", "memory": memory})
        assert (cluster.pending, change(cluster).after) == ([1], 3600)
        unit.configure({"resource-rollback": "1m"})
        assert cluster.pending == []


@pytest.mark.parametrize("option", ["resource-rollback", "resource-preflight"])
def test_an_option_switches_it_off_beside_an_invalid_config(wait, option):
    with stranded(NewCharm) as (unit, cluster):
        wait(121)
        unit.configure({option: "off", "memory": "lots"})
        assert (cluster.pending, change(cluster)) == ([1], None)


@pytest.mark.parametrize(("option", "pending"), [(None, []), ("off", [1]), ("1h", [1])])
def test_older_code_leaves_the_record_of_newer_code_as_it_is(wait, option, pending):
    with stranded(NewCharm) as (unit, cluster):
        init = {"name": "charm-init", "args": ["--charm-modified-version", "older"]}
        cluster._statefulset().pods[0]["spec"]["initContainers"] = [init]
        unit.charm_type, recorded = never_asking(rollback_after=None), change(cluster)
        unit.configure({"resource-rollback": option})
        assert change(cluster) == recorded
        wait(121)
        unit.fire("update_status")
        assert cluster.pending == pending
