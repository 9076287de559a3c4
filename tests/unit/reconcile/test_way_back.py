"""Which units served before a change, so that their failure is evidence against it."""

import pytest

from resource_patch._reconcile.snapshot import Snapshot
from resource_patch._reconcile.way_back import recording
from tests.unit.guard.test_advance import OOM, START, STATEFULSET, event, running

EVICTIONS = [event("Evicted", -60, uid="first"), event("Evicted", 5, uid="second")]


@pytest.mark.parametrize(
    ("pod", "events", "serves"),
    [
        (running(ready=True), [], True),
        (running(ready=True, exits=1), EVICTIONS[:1], True),
        (running(), [], False),
        (running(ready=True, exits=3), [], False),
        (running(ready=True, exits=1, how=OOM), [], False),
        (running(ready=True), EVICTIONS, False),
    ],
)
def test_a_pod_that_is_ready_between_two_failures_does_not_serve(pod, events, serves, monkeypatch):
    monkeypatch.setattr(Snapshot, "ask_once", lambda *_: events)
    assert recording._serves(Snapshot(STATEFULSET, [pod], now=START + 100), pod) == serves
