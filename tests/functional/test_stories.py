"""tester-charm in the sandbox: the stories that tests/integration tells on a real Juju."""

import json

import ops
import pytest

from tests import docs_examples
from tests.sandbox import TESTER

pytestmark = pytest.mark.every_version

ACTIVE = [ops.ActiveStatus()] * 2
HUGE = {"workload-memory": "900Gi", "workload-memory-request": "900Gi"}


@pytest.fixture
def app(cluster, juju):
    cluster.add_node(cpu="4", memory="8Gi")
    return juju.deploy(TESTER, "tester", units=2)


def limits(app, container, resource):
    return {app.resources(container, unit).get("limits", {}).get(resource) for unit in app.pods()}


def report(app, unit=0):
    return {key: json.loads(text) for key, text in app.run("report", unit=unit).results.items()}


def test_untrusted_is_blocked_until_trusted(cluster, juju):
    cluster.add_node()
    hasty = "from resource_patch._kube import client; client.RETRY_PAUSES = (0.01,)"
    app = juju.deploy(TESTER, "tester", trust=False, prelude=hasty)
    assert app.status().name == "blocked"
    assert "juju trust tester --scope=cluster" in app.status().message
    app.trust()
    assert app.status() == ops.ActiveStatus()
    assert app.resources(unit=0) == {"requests": {"cpu": "100m", "memory": "100Mi"}}


def test_apply_refuse_and_recover(app):
    (first, _) = app.config({"workload-memory": "0.9Gi"}, settle=False)
    assert first.status.name == "waiting"
    assert not report(app)["ready"]
    assert app.settle()
    assert app.statuses() == ACTIVE
    assert limits(app, "workload", "memory") == {"966367642"}
    seen = report(app)
    assert (seen["ready"], seen["events"]) == (True, ["patch_applied"])
    assert seen["in-force"]["workload"]["limits"] == {"memory": "966367642"}

    before = app.uids()
    for hook in app.config(HUGE):
        assert hook.status.name == "blocked"
        assert "900Gi fits no node" in hook.status.message
        assert hook.writes == []
    refusal = app.status()
    seen = report(app)
    assert (seen["ready"], seen["events"][-1]) == (False, f"patch_failed: {refusal.message}")
    assert app.fire("leader-elected").status == refusal
    assert app.uids() == before

    app.config({"workload-memory": "1Gi", "workload-memory-request": "128Mi"})
    assert app.statuses() == ACTIVE
    assert limits(app, "workload", "memory") == {"1Gi"}


def test_a_refusal_clears_by_itself_once_there_is_room(app, cluster):
    app.config(HUGE)
    assert app.status().name == "blocked"
    cluster.add_node(memory="2Ti")
    app.fire_all("update-status")
    assert app.settle()
    assert app.statuses() == ACTIVE
    assert limits(app, "workload", "memory") == {"900Gi"}


def test_another_spelling_restarts_nothing(app):
    app.config({"workload-memory": "1Gi"})
    before = app.uids()
    for hook in app.config({"workload-memory": "1024Mi"}):
        assert hook.status == ops.ActiveStatus()
        assert len(hook.requests) <= 2
        assert hook.writes == []
    assert app.uids() == before


def test_two_containers_change_and_an_unset_option_comes_off(app):
    app.hooks.clear()
    hooks = app.config({"workload-cpu": "500m", "sidecar-cpu": "200m"})
    assert sum(len(hook.writes) for hook in hooks) == 1
    assert [hook.unit for hook in app.hooks if hook.name == "stop"] == [1, 0]
    assert (limits(app, "workload", "cpu"), limits(app, "sidecar", "cpu")) == ({"500m"}, {"200m"})
    app.config({"sidecar-cpu": None})
    assert app.statuses() == ACTIVE
    assert (limits(app, "workload", "cpu"), limits(app, "sidecar", "cpu")) == ({"500m"}, {None})


def test_a_what_if_changes_nothing(app):
    huge = " ".join(f"{name}={value}" for name, value in HUGE.items())
    for options, answer in ((huge, "does not fit"), ("sidecar-memory-request='1 Gi'", "fits")):
        hook = app.run("check-resources", {"options": options})
        assert hook.results["answer"] == json.loads(hook.results["verdict"])["answer"] == answer
        assert hook.results["report"].startswith(answer)
        assert hook.writes == []
        assert hook.status == ops.ActiveStatus()


def test_a_what_if_names_bad_input(app):
    for options, named in (("memory", "option=value"), ("workload-memroy=1Gi", "workload-memory")):
        hook = app.run("check-resources", {"options": options})
        assert named in (hook.failure or hook.results["message"])


def test_a_new_unit_has_the_same_size(app):
    app.config({"workload-memory": "1Gi"})
    before = app.uids()
    assert app.scale(3)
    assert app.statuses() == [ops.ActiveStatus()] * 3
    assert limits(app, "workload", "memory") == {"1Gi"}
    assert app.uids()[:2] == before


def test_a_resize_in_place_keeps_the_pods(app, cluster):
    before = app.uids()
    app.config({"resize-mode": "in-place", "workload-cpu-request": "300m"})
    assert app.uids() == before
    can_resize = cluster.plane.minor >= 33
    assert [status.name for status in app.statuses()] == ["active" if can_resize else "blocked"] * 2
    in_force = report(app, 1)["in-force"]["workload"]["requests"]["cpu"]
    assert in_force == ("300m" if can_resize else "100m")


def test_the_manuals_example_of_a_test(cluster, juju, proxy):
    _, example = docs_examples.blocks("docs/explanation/sandbox.md", "python")
    defined = {}
    exec(example, defined)
    defined["test_a_lost_reply_does_no_harm"](cluster, juju, proxy)
