"""This checkout carries on where version 0.1.0 stopped. The release's own code runs first."""

import json
import subprocess

import ops
import pytest

from tests.sandbox import released
from tests.unit.released.describe import key_paths

from ..cli import command
from ..reconcile.in_place import resizing
from ..reconcile.in_place.test_interruptions import kill_after

ACTIVE = ops.ActiveStatus()
CONFIG = {
    "workload-memory": "0.9Gi",
    "sidecar-cpu": "500m",
    "workload-container-overrides": "securityContext: {readOnlyRootFilesystem: true}",
    "pod-overrides": "spec: {tolerations: [{key: gpu, operator: Exists}]}",
}


@pytest.fixture(autouse=True)
def node(cluster):
    return cluster.add_node("node", memory="16Gi")


def ran_the_release(hook):
    return "resource_patch._engine" in hook.modules


def test_a_settled_application_is_left_as_it_is(juju):
    app = juju.deploy(released.tester(), config=CONFIG, files=released.files())
    assert ran_the_release(app.hooks[-1]) and app.status() == ACTIVE
    before, uids, report = app.statefulset(), app.uids(), app.run("report").results
    assert json.loads(report["events"]) == ["patch_applied"]

    released.remove(app)
    for name in ("upgrade-charm", "config-changed", "start", "update-status"):
        hook = app.fire(name)
        assert (hook.status, ran_the_release(hook)) == (ACTIVE, False)
        assert len(hook.writes) <= (name == "config-changed")  # It records its options, once.
    assert app.run("report").results == report  # Nothing was announced a second time.
    assert (app.statefulset()["spec"], app.uids()) == (before["spec"], uids)

    # What the release wrote is ours to take off, and the release can carry on from us.
    app.config(dict.fromkeys(CONFIG))
    template = json.dumps(app.statefulset()["spec"]["template"])
    assert not any(word in template for word in ("readOnlyRoot", "gpu", "500m", '"966367'))
    released.install(app)
    hook = app.fire("config-changed")
    assert (hook.status, hook.writes, ran_the_release(hook)) == (ACTIVE, [], True)


def test_a_resize_in_place_is_finished_from_any_of_its_steps(juju, proxy):
    app = resizing.deploy(juju, files=released.files())
    uids = app.uids()
    # Killed with one pod resized, with the partition raised, and with one pod relabelled.
    for step, writes in enumerate((2, 4, 5)):
        size = {"memory": f"{step + 2}Gi", "memory-request": f"{step + 1}Gi"}
        released.install(app)
        assert kill_after(app, proxy, writes, size).killed
        assert resizing.record(app)["resize"]
        released.remove(app)
        assert not ran_the_release(app.fire("update-status", unit=step % 2))
        resizing.assert_at_rest(app, size, uids)
        resizing.assert_active(app)


def test_the_command_keeps_its_json_keys_and_exit_codes(juju, cluster, tmp_path):
    app = juju.deploy()
    operator = command.Operator(tmp_path, cluster.kubeconfig())

    def compare(*words):
        line = [*released.command(), *words, "--format=json"]
        old = json.loads(subprocess.run(line, env=operator.env, capture_output=True).stdout)
        new = operator.ask(*words)
        assert key_paths(old) - key_paths(new) == set()
        assert new["exit_code"] == old["exit_code"]
        return old["exit_code"]

    command.ran_with(app, command.SMALL)
    assert compare("status", "demo") == 0
    assert compare("check", "demo", "memory=2Gi") == 0
    assert compare("check", "demo", "memory=900Gi", "memory-request=900Gi") == 1
    assert compare("check", "nobody") == 2
    command.apply(app, command.HUGE)
    command.stranded(app)
    assert compare("rescue", "demo", "--dry-run") == 1
