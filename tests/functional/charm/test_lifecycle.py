"""Juju's own writes: its re-patch, a refresh, and a re-created StatefulSet."""

import pytest

from tests.sandbox import Juju, wait_for

from .operating import ACTIVE, assert_stays_put, charm, deploy, is_write

SIZED = {"requests": {"memory": "200Mi"}, "limits": {"memory": "1Gi"}}


def writes_during(app, action):
    start = len(app.hooks)
    assert action()
    return sum(len(hook.changes) for hook in app.hooks[start:])


@pytest.mark.parametrize("layout", [{"version": "3.6.8", "old_labels": True}, {"version": "3.6.9"}])
def test_jujus_writes_lose_nothing_and_start_no_loop(juju, layout):
    app = deploy(juju, charm(memory="200Mi"), config={"memory": "1Gi"}, **layout)
    for action, writes in [
        (lambda: app.scale(2), 0),
        (lambda: app.refresh(image_tag="2"), 0),
        (lambda: app.refresh(containers=["helper", "workload"]), 0),
        (app.recreate, 1),
    ]:
        assert writes_during(app, action) == writes
        assert app.statuses() == [ACTIVE] * 2
        assert [app.resources(unit=unit) for unit in (0, 1)] == [SIZED] * 2
    assert_stays_put(app)


def test_a_refresh_to_other_defaults_is_one_write(juju):
    app = deploy(juju, charm(memory="200Mi"), units=2)
    assert writes_during(app, lambda: app.refresh(charm(cpu="100m"))) == 1
    assert app.resources(unit=0) == {"requests": {"cpu": "100m"}}
    assert app.statuses() == [ACTIVE] * 2
    assert_stays_put(app)


def test_the_namespace_is_the_service_accounts_not_the_models_name(cluster):
    controller_model = Juju(cluster, "controller-lab", "controller")
    app = deploy(controller_model, config={"memory": "1Gi"})
    assert (app.status(), app.resources(unit=0)["limits"]) == (ACTIVE, {"memory": "1Gi"})


def test_a_statefulset_that_is_gone_is_waited_for_and_not_created(juju, proxy):
    app = deploy(juju)
    app.proxy = proxy

    def orphan():
        juju.cluster.delete("StatefulSet", "demo", propagationPolicy="Orphan")
        wait_for(lambda: not juju.cluster.find("StatefulSet", "demo"))

    proxy.before(orphan, when=is_write)
    (hook,) = app.config({"memory": "1Gi"}, settle=False)
    assert hook.status.name == "waiting"
    assert '"demo" not found' in hook.status.message
    assert juju.cluster.find("StatefulSet", "demo") is None
