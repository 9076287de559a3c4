"""Situations that charm users have reported, each reduced to a small case with our own values.

A docstring names the project and the number of its report.
"""

import signal

import ops

from tests.sandbox import TESTER

from .charm.operating import ACTIVE, ROLLING_OUT, UNTRUSTED, charm, deploy, generation, is_write
from .reconcile.rollback import stranding

NO_NODES = [
    {"apiGroups": ["apps", "batch", "scheduling.k8s.io"], "resources": ["*"], "verbs": ["*"]},
    {"apiGroups": [""], "resources": ["pods", "resourcequotas", "limitranges"], "verbs": ["*"]},
]


def refusal_of(app, config):
    """Return the one message with which every unit refuses a change, and keeps running."""
    before = generation(app), app.uids()
    hooks = app.config(config)
    assert {(hook.status.name, len(hook.writes)) for hook in hooks} == {("blocked", 0)}
    assert (generation(app), app.uids()) == before
    (message,) = {hook.status.message for hook in hooks}
    return message


def assert_applies(app, config):
    before = generation(app)
    app.config(config)
    assert generation(app) == before + 1
    assert {status.name for status in app.statuses()} == {"active"}


def test_room_for_one_replica_is_not_room_for_two(cluster, juju):
    """prometheus-k8s-operator 389."""
    cluster.add_node("only", cpu="4")
    cluster.add_tenant(node="only", requests={"cpu": "3600m"})
    app = deploy(juju, units=2)
    message = refusal_of(app, {"cpu-request": "250m"})
    assert "cpu 250m" in message
    assert "200m would fit" in message
    assert_applies(app, {"cpu-request": "200m"})


def test_a_node_at_its_pod_cap_does_not_count_but_a_replaced_pod_frees_its_slot(cluster, juju):
    """juju 21109."""
    cluster.add_node("small", memory="2Gi", pods=1)
    app = deploy(juju)
    cluster.add_node("large", memory="64Gi", pods=1, unschedulable=True)
    cluster.add_tenant(node="large")
    cluster.patch("Node", "large", {"spec": {"unschedulable": False}})
    refusal_of(app, {"memory": "4Gi"})
    stranding.annotate(app, "rollback", "off")  # No node has a slot for the guard.
    assert_applies(app, {"memory": "1Gi"})


def test_running_units_name_a_new_pod_that_is_pending(cluster, juju):
    """juju 21109."""
    cluster.add_node(pods=2)
    app = deploy(juju, units=2, config={"memory": "1Gi"})
    app.scale(3, settle=False)
    assert not app.settle(patience=0)
    pending = ops.ActiveStatus("pod demo-2 is Pending: 0/1 nodes are available: 1 Too many pods.")
    hooks = app.fire_all("update-status")
    assert [(hook.status, hook.writes) for hook in hooks] == [(pending, [])] * 2
    cluster.add_node()
    assert app.settle(patience=60)
    assert app.fire("update-status").status == ACTIVE


def test_an_old_constraint_on_the_charm_container_counts(cluster, juju):
    """juju 19831."""
    cluster.add_node("only", memory="2000Mi")
    app = deploy(juju, version="3.6.8", constraints={"mem": "760Mi"}, config={"cpu": "100m"})
    app.config({"memory-request": "200Mi"})
    cluster.add_tenant(node="only", requests={"memory": "740Mi"})
    assert "500 MiB would fit" in refusal_of(app, {"memory-request": "501Mi"})
    assert_applies(app, {"memory-request": "500Mi"})


def test_a_limit_ranges_default_leaves_the_unit_ready(cluster, juju):
    """bundle-kubeflow 520."""
    cluster.add_limit_range("defaults", {"default": {"cpu": "500m"}})
    app = deploy(juju, config={"cpu-request": "250m"})
    assert app.resources(unit=0) == {"requests": {"cpu": "250m"}, "limits": {"cpu": "500m"}}
    hook = app.fire("update-status")
    assert (hook.status, hook.writes) == (ACTIVE, [])
    assert "ready: True" in hook.log


def test_a_request_above_a_limit_ranges_default_limit_is_refused(cluster, juju):
    """bundle-kubeflow 520."""
    cluster.add_limit_range("defaults", {"default": {"cpu": "500m"}})
    assert "LimitRange defaults" in refusal_of(deploy(juju), {"cpu-request": "800m"})


def test_the_charm_container_is_jujus(juju):
    """juju 20446."""
    app = deploy(juju, charm("charm", memory="2Gi"))
    assert "container 'charm' belongs to Juju" in refusal_of(app, {})
    assert generation(app) == 1


def test_two_containers_change_in_one_write_and_one_restart(juju):
    """juju 19193."""
    app = deploy(juju, TESTER, options=())
    start = len(app.hooks)
    sizes = {
        "workload": {"cpu": "500m", "memory": "1Gi"},
        "sidecar": {"cpu": "50m", "memory": "64Mi"},
    }
    app.config({f"{name}-{key}": sizes[name][key] for name in sizes for key in ("cpu", "memory")})
    assert {name: app.resources(name, unit=0)["limits"] for name in sizes} == sizes
    assert sum(len(hook.changes) for hook in app.hooks[start:]) == 1
    assert [hook.name for hook in app.hooks[start:]].count("stop") == 1


def test_deployed_untrusted_and_trusted_later(juju):
    """grafana-k8s-operator 259."""
    app = deploy(juju, charm(memory="200Mi"), trust=False)
    assert app.status() == UNTRUSTED
    app.trust()
    assert (app.status(), app.resources(unit=0)) == (ACTIVE, {"requests": {"memory": "200Mi"}})


def test_untrusted_with_nothing_to_set(juju):
    """vault-k8s-operator 917."""
    app = deploy(juju, trust=False)
    assert all(hook.status == ACTIVE and "ready: True" in hook.log for hook in app.hooks)


def test_one_403_blocks_nothing(juju, proxy):
    """postgresql-k8s-operator 1743."""
    app = deploy(juju, config={"memory": "1Gi"})
    app.proxy = proxy
    for name in ("config-changed", "update-status", "leader-elected"):
        proxy.inject(403)
        assert app.fire(name).status == ACTIVE
    assert len(proxy.injected) == 3


def test_nodes_that_cannot_be_read_are_could_not_tell(juju):
    """kafka-operator 582."""
    app = deploy(juju)
    app.trust(NO_NODES)
    (hook,) = app.config({"memory": "1Gi"})
    (warning,) = [message for level, message in hook.records if level == "WARNING"]
    assert "could not tell" in warning
    assert "nodes" in warning
    assert (app.status(), app.resources(unit=0)["limits"]) == (ACTIVE, {"memory": "1Gi"})


def test_a_certificate_that_fails_verification_is_named(juju, proxy):
    """prometheus-k8s-operator 855. tests/unit/kube/test_transport.py has that very CA."""
    app = deploy(juju)
    app.proxy = proxy
    proxy.inject("certificate", times=None)
    assert "certificate fails verification" in refusal_of(app, {"memory": "1Gi"})
    assert {request.method for request in proxy.requests} == {"CONNECT"}


def test_the_api_server_is_away_for_one_hook(juju, proxy):
    """k8s-operator 955."""
    app = deploy(juju)
    app.proxy = proxy
    proxy.inject("refused", times=None)
    (hook,) = app.config({"memory": "1Gi"})
    assert hook.status.name == "waiting"
    assert "the Kubernetes API is unavailable: connection refused" in hook.status.message
    proxy.clear()
    assert app.fire("update-status").status == ROLLING_OUT
    app.settle()
    assert app.status() == ACTIVE


def test_sigterm_straight_after_the_write(juju, proxy):
    """prometheus-k8s-operator 426."""
    app = deploy(juju)
    app.proxy = proxy
    proxy.after(lambda: app.kill(number=signal.SIGTERM), when=is_write)
    (killed,) = app.config({"memory": "1Gi"}, settle=False)
    assert (killed.killed, len(killed.changes), "ready:" in killed.log) == (True, 1, False)
    again = app.fire("config-changed")
    assert (again.status, again.writes) == (ROLLING_OUT, [])
    app.settle()
    assert app.status() == ACTIVE


def test_an_old_pod_under_a_new_template_is_not_ready(juju):
    """cos-lib 75."""
    app = deploy(juju, units=2)
    app.config({"memory": "1Gi"}, settle=False)
    assert app.resources()["limits"] == {"memory": "1Gi"}
    hook = app.fire("update-status", unit=0)
    assert hook.status == ROLLING_OUT
    assert "ready: False" in hook.log


def test_allocatable_cpu_in_millicores(cluster, juju):
    """postgresql-k8s-operator 409."""
    cluster.add_node(cpu="7500m")
    app = deploy(juju)
    assert "7500m" in refusal_of(app, {"cpu": "7501m"})
    assert_applies(app, {"cpu": "7.5"})


def test_an_amount_stored_in_thousandths_of_a_byte_is_equal(cluster, juju):
    """lightkube 36."""
    app = deploy(juju)
    container = {"name": "workload", "resources": {"limits": {"memory": "0.9Gi"}}}
    spec = {"template": {"spec": {"containers": [container]}}}
    body = {"kind": "StatefulSet", "metadata": {"name": "demo"}, "spec": spec}
    cluster.apply(body, "ResourcePatcher")
    assert app.resources() == {"limits": {"memory": "966367641600m"}}
    before = generation(app)
    app.set_config({"memory": "0.9Gi"})
    app.settle()
    hook = app.fire("config-changed")
    assert (hook.status, hook.writes, generation(app)) == (ACTIVE, [], before)
