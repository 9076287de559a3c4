"""A hook that has nothing to do with us answers from the pod's disk, while that is sure to hold."""

import contextlib

import ops
import ops.storage
import pytest

from tests.benchmarks import settled_hook
from tests.benchmarks.settled_hook import DROP_IN, FROM_CONFIG, LIBRARY_CHARMS, QUIET

ACTIVE = ops.ActiveStatus()
ONE_READ = ["GET", "GET"]
"""The StatefulSet and its pods."""
STORED = "Charm/Coordinator[resource-patch]/StoredStateData[_stored]"


@pytest.fixture(autouse=True)
def node(cluster):
    cluster.add_node()


@pytest.fixture
def app(juju):
    app = settled_hook.deploy(juju, FROM_CONFIG)
    assert_falls_quiet(app, "update-status")
    return app


def methods(hook):
    return [request.method for request in hook.requests]


def assert_falls_quiet(app, first=QUIET):
    """One hook reads the cluster, and the quiet hook after it does not."""
    hooks = [app.fire(first), app.fire(QUIET)]
    assert [(hook.status, methods(hook)) for hook in hooks] == [(ACTIVE, ONE_READ), (ACTIVE, [])]


def assert_keeps_reading(app, status):
    for hook in (app.fire(QUIET), app.fire(QUIET)):
        assert (hook.status.name, methods(hook)[:2], hook.writes) == (status, ONE_READ, [])


@contextlib.contextmanager
def notes(app):
    """Give the library's notes in ops' storage, and save what the block makes of them."""
    storage = ops.storage.SQLiteStorage(app.disk() / "charm" / ".unit-state.db")
    with contextlib.closing(storage):
        snapshot = storage.load_snapshot(STORED)
        yield snapshot["notes"]
        storage.save_snapshot(STORED, snapshot)
        storage.commit()


@pytest.mark.parametrize("charm", LIBRARY_CHARMS.values(), ids=LIBRARY_CHARMS)
def test_a_quiet_hook_makes_no_request_and_loads_no_lightkube(juju, charm):
    app = settled_hook.deploy(juju, charm)
    settled_hook.isolate(app)
    assert_falls_quiet(app, "update-status")
    reading, quiet = app.hooks[-2:]
    assert "lightkube" in reading.modules
    if charm is not DROP_IN:  # Its interface has one of lightkube's classes.
        assert "lightkube" not in quiet.modules


def test_some_hooks_always_read(juju):
    imports, body = FROM_CONFIG
    body = body.replace('"workload",', '"workload", refresh_event=self.on.leader_elected,')
    app = settled_hook.deploy(juju, (imports, body))
    for name in ("update-status", "config-changed", "upgrade-charm", "leader-elected"):
        assert_falls_quiet(app, name)


def test_the_cache_does_not_answer_for_other_values(app):
    app.set_config({"memory": "2Gi"})
    assert_keeps_reading(app, "waiting")


def test_the_cache_does_not_answer_for_another_pod_of_the_same_name(app):
    with notes(app) as old:
        cache = old["settled"]
    app.delete_pod()
    assert_falls_quiet(app, "update-status")
    with notes(app) as new:
        new["settled"] = cache
    assert_falls_quiet(app)


def test_every_hook_reads_while_a_change_is_unproven(app):
    app.config({"memory": "512Mi", "resource-rollback": None})
    assert app.resources(unit=0)["limits"]["memory"] == "512Mi"
    app.fire("update-status")
    assert_keeps_reading(app, "active")


def test_a_read_that_finds_trouble_ends_the_quiet(cluster, app):
    damaged = {"metadata": {"annotations": {"charm-resource-patch/state": "{"}}}
    cluster.patch("StatefulSet", app.name, damaged)
    assert app.fire("update-status").status.name == "blocked"
    assert_keeps_reading(app, "blocked")


def test_a_missing_or_damaged_cache_costs_one_read(app):
    with notes(app) as stored:
        cache = stored.pop("settled")
    assert_falls_quiet(app)
    for damaged in (str(cache)[:-5], "", "{}", "[]", "null", 7, None, {"pod": []}):
        with notes(app) as stored:
            stored["settled"] = damaged
        assert_falls_quiet(app)
