"""The guard takes a lone unit's change back, and is in nobody's way."""

import contextlib

import ops
import pytest

from tests.functional.charm import operating
from tests.functional.charm.operating import ACTIVE, assert_stays_put, generation
from tests.functional.cli.command import Operator
from tests.functional.reconcile.faults.changes import DROP_IN
from tests.sandbox import ApiError, released, wait_for
from tests.sandbox.jobs import JobRunner

from . import stranding as s

GATED = operating.charm().replace(
    "self.resources.is_ready()", "self.resources.can_start_workload()"
)


@pytest.mark.every_version
def test_a_lone_unit_that_loses_its_room_runs_again_and_is_not_tried_again(juju, tmp_path):
    app = s.deploy(juju, GATED, storage=True)
    before = app.resources()
    with JobRunner(juju.cluster):
        s.strand(app)
        s.wait_for_rollback(app)
        s.wait_for_no_guard(app)
    assert (app.status(), app.resources(), app.resources(unit=0)) == (s.NO_ROOM, before, before)
    (event,) = s.events(app)
    assert "memory 3Gi, because of pod demo-0" in event["message"]
    assert "Insufficient memory" in event["message"]

    juju.cluster.delete("Pod", "late", gracePeriodSeconds=0)
    app.set_config({"memory-request": "3072 MiB", "resource-preflight": "warn"})
    assert_stays_put(app)
    hook = app.fire("update-status")
    assert (len(hook.requests), "ready: True" in hook.log) == (2, True)

    operator = Operator(tmp_path, juju.cluster.kubeconfig())
    assert "memory 3Gi rolled back" in operator.ask("retry", "demo")["rolled_back"]
    assert operator.ask("retry", "demo")["rolled_back"] is None
    app.fire("update-status")
    assert app.settle()
    assert (app.status(), app.resources(unit=0)["limits"]) == (ACTIVE, {"memory": "3Gi"})


def test_the_drop_in_is_covered_and_other_values_end_a_rollback(juju):
    app = s.deploy(juju, DROP_IN)
    s.annotate(app, "rollback", "1 second")
    with JobRunner(juju.cluster):
        s.strand(app)
        s.wait_for_rollback(app)
    assert app.status().message.startswith("memory 3Gi rolled back: no node had room")
    before = generation(app)
    app.config(s.SMALL)
    assert (app.status(), generation(app)) == (ACTIVE, before)
    juju.cluster.delete("Pod", "late", gracePeriodSeconds=0)
    app.config(s.LARGE)
    assert (app.status(), app.resources(unit=0)["requests"]) == (ACTIVE, {"memory": "3Gi"})


def test_there_is_one_guard_which_is_no_unit_and_goes_with_the_application(juju):
    cluster = juju.cluster
    cluster.add_node()
    app = s.deploy(juju, units=3, config={})
    enforced = {"pod-security.kubernetes.io/enforce": "restricted"}
    strict = cluster.add_namespace("strict", enforced)
    cluster.create({"kind": "ServiceAccount", "metadata": {"name": "demo"}}, strict)
    app.set_config({"resource-rollback": None})

    app.config({"memory": "1Gi"}, together=True, settle=False)
    (first,) = s.jobs(app)
    (pod,) = wait_for(lambda: [p for p in s.guard_pods(app) if p["spec"].get("nodeName")])
    assert not app.layout.selector.items() & pod["metadata"]["labels"].items()
    assert pod["spec"]["containers"][0]["image"] == app.pod()["spec"]["containers"][0]["image"]
    assert pod["status"]["qosClass"] == "BestEffort"
    copy = {"kind": "Pod", "metadata": {"name": "copy"}, "spec": first["spec"]["template"]["spec"]}
    cluster.create(copy, strict, dryRun="All")
    with pytest.raises(ApiError, match="PodSecurity"):
        cluster.create({**copy, "spec": app.pod()["spec"]}, strict, dryRun="All")

    app.set_config({"memory": "2Gi"})
    app.fire("config-changed")
    (second,) = s.jobs(app)
    assert second["metadata"]["name"] != first["metadata"]["name"]
    cluster.delete("StatefulSet", "demo")
    s.wait_for_no_guard(app)


def test_a_good_change_costs_few_requests_and_its_guard_ends(juju):
    app = s.deploy(juju)
    (unguarded,) = app.config({"memory": "2Gi", "resource-rollback": "off"})
    assert s.jobs(app) == []
    with JobRunner(juju.cluster) as runner:
        app.cluster.kubelet.hold("readiness", "demo-0")
        (guarded,) = app.config({"memory": "3Gi", "resource-rollback": None})
        s.wait_for_no_guard(app)
        assert "every new pod has started" in runner.log
    app.cluster.kubelet.release("readiness", "demo-0")

    def up_to_the_change(hook):
        return max(number for number, request in enumerate(hook.requests) if request.is_write)

    assert 0 < up_to_the_change(guarded) - up_to_the_change(unguarded) <= 5
    first_hooks = [hook for hook in app.hooks[-3:] if hook.name != "stop"]
    assert [len(hook.requests) for hook in first_hooks] == [2, 2, 2]
    assert app.settle()
    assert [len(app.fire("update-status").requests), app.status()] == [2, ACTIVE]


@pytest.mark.parametrize(
    ("obstacle", "logged"),
    [
        (lambda c: c.set_allocatable("only", {"pods": "1"}), "node only has no free pod slot"),
        (lambda c: c.add_quota("one", {"pods": "1"}), "exceeded quota: one"),
        (lambda c: c.add_limit_range("floor", {"min": {"cpu": "1m"}}), "minimum cpu usage"),
    ],
    ids=["pod slot", "quota", "limit range"],
)
def test_the_change_goes_ahead_without_a_guard_that_cannot_run(juju, obstacle, logged):
    juju.cluster.add_node("only")
    app = s.deploy(juju)
    obstacle(juju.cluster)
    (hook,) = app.config({"memory": "2Gi"})
    assert ("without a guard" in hook.log, logged in hook.log) == (True, True), hook.log
    assert (s.jobs(app), app.status()) == ([], ACTIVE)


def test_the_guard_is_charged_nothing_under_a_quota_and_a_limit_range(juju):
    cluster = juju.cluster
    amounts = {"cpu": "100m", "memory": "100Mi"}
    cluster.add_limit_range("defaults", {"default": amounts, "defaultRequest": amounts})
    app = s.deploy(juju)
    exact = {"requests.memory": "1088Mi", "limits.memory": "3Gi", "limits.cpu": "200m"}
    cluster.add_quota("exact", exact)
    app.config({"memory": "2Gi"}, settle=False)
    wait_for(lambda: s.guard_pods(app))
    assert app.settle()
    assert (app.status(), app.resources(unit=0)["limits"]["memory"]) == (ACTIVE, "2Gi")


def test_each_switch_turns_it_off_and_a_bad_value_is_blocked(juju):
    app = s.deploy(juju)

    def is_guarded(memory, **config):
        app.config({"memory": memory, **config}, settle=False)
        assert app.resources()["limits"] == {"memory": memory}
        return bool(s.jobs(app))

    assert is_guarded("2Gi")
    assert not is_guarded("3Gi", **{"resource-preflight": "off"})
    s.annotate(app, "rollback", " Off ")
    assert not is_guarded("4Gi", **{"resource-preflight": None})
    s.annotate(app, "rollback", "soon")
    (hook,) = app.config({"memory": "5Gi"}, settle=False)
    assert isinstance(hook.status, ops.BlockedStatus)
    assert ("charm-resource-patch/rollback" in hook.status.message, hook.writes) == (True, [])


@pytest.mark.parametrize(("name", "typed"), [("rollback", "False"), ("preflight", " OFF\n")])
def test_an_operator_can_call_the_guard_off(juju, name, typed):
    app = s.deploy(juju)
    s.strand(app)
    s.wait_until_pending(app)
    s.annotate(app, name, typed)
    with JobRunner(juju.cluster):
        s.wait_for_no_guard(app)
    assert (s.failure(app), bool(s.is_pending(app))) == (None, True)


@pytest.mark.parametrize("moment", ["under way", "taken back"])
def test_the_released_library_runs_on_what_we_write(juju, moment):
    app = s.deploy(juju)
    with JobRunner(juju.cluster) if moment == "taken back" else contextlib.nullcontext():
        s.strand(app)
        if moment == "taken back":
            s.wait_for_rollback(app)
    released.install(app)
    app.prelude = ""
    (hook,) = app.config({"memory": "2Gi", "memory-request": "2Gi"})
    assert not any("rollback" in module for module in hook.modules)
    assert (app.status(), app.resources(unit=0)["limits"]) == (ACTIVE, {"memory": "2Gi"})
    with JobRunner(juju.cluster):
        s.wait_for_no_guard(app)
