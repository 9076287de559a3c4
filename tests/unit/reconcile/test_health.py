"""Which kills and evictions are a loop. The charm and the command must agree on that."""

import time
from unittest import mock

import pytest

from resource_patch._cli.health import _harms
from resource_patch._reconcile import observe
from resource_patch._reconcile.snapshot import Snapshot
from resource_patch.testing import FakeCluster

from ..dropin.drivers import UnderContext
from ..dropin.new_charm import NewCharm

LIMITS = {"memory": "64Mi", "ephemeral-storage": "1Gi"}
SPEC = {"containers": [{"name": "db", "resources": {"limits": LIMITS}}]}


def ago(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds))


def harms(status=(), resized=None, events=()):
    entries = [{"subresource": "resize", "time": resized}] if resized else []
    pod = {
        "metadata": {"name": "demo-0", "managedFields": entries},
        "spec": SPEC,
        "status": {"containerStatuses": [{"name": "db", **dict(status)}]},
    }
    live = Snapshot({"metadata": {}, "spec": {"template": {"spec": SPEC}}, "status": {}}, [pod])
    return [(harm.times, harm.is_loop) for harm in _harms(live, "demo-0", events)]


def killed(restarts, started, finished):
    end = {"reason": "OOMKilled", "startedAt": started, "finishedAt": finished}
    return {"restartCount": restarts, "state": {"running": {}}, "lastState": {"terminated": end}}


@pytest.mark.parametrize(
    ("restarts", "ran", "since", "is_loop"),
    [(3, 5, 60, True), (2, 5, 60, False), (7, 5, 700, False), (7, 30 * 86400, 60, False)],
)
def test_a_loop_is_many_kills_in_short_runs_until_lately(restarts, ran, since, is_loop):
    assert harms(killed(restarts, ago(since + ran), ago(since))) == [(restarts, is_loop)]


def test_a_container_that_is_killed_as_it_starts_has_had_no_long_run():
    assert harms(killed(3, "1970-01-01T00:00:00Z", ago(5))) == [(3, True)]


def test_kills_from_before_a_resize_are_not_put_down_to_the_new_limit():
    status = killed(7, ago(65), ago(60))
    assert (harms(status, resized=ago(30)), harms(status, resized=ago(90))) == ([], [(7, True)])


@pytest.mark.parametrize(
    ("ages", "is_loop"), [([60], False), ([300, 60], True), ([900, 700], False)]
)
def test_two_evictions_are_a_loop(ages, is_loop):
    events = [
        {
            "involvedObject": {"name": "demo-0", "uid": str(age)},
            "reason": "Evicted",
            "message": "Its usage exceeds the total limit of containers 1Gi.",
            "lastTimestamp": ago(age),
        }
        for age in ages
    ]
    assert harms(events=events) == [(len(ages), is_loop)]


def test_each_new_pod_reads_the_evictions_once_even_if_the_stored_state_outlives_it():
    charm = UnderContext(NewCharm, options=["ephemeral-storage", "resource-rollback"])
    with FakeCluster(), mock.patch.object(observe, "events_about", return_value=[]) as read:
        for limit in ("1Gi", "2Gi"):
            charm.configure({"ephemeral-storage": limit, "resource-rollback": "off"})
            charm.fire("update_status")
    assert read.call_count == 2
