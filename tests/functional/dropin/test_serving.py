"""A charm that waits for `is_ready()` serves after a failure, and its unit shows the cause."""

import ops

from tests.functional.reconcile.rollback import stranding
from tests.sandbox import wait_for

from .sources import GATED_CHARM

SERVING = ops.ActiveStatus("serving")


def has_started(hooks, unit):
    return any(hook.unit == unit and "starting the workload" in hook.log for hook in hooks)


def test_the_workload_starts_after_a_refusal(deploy):
    app = deploy(GATED_CHARM, config={"memory-request": "900Gi"})
    refused = app.status()
    assert has_started(app.hooks, 0)
    assert refused.name == "blocked" and "fits no node" in refused.message

    hook = app.fire("leader-elected")
    assert (hook.status, hook.requests) == (refused, [])

    earlier = len(app.hooks)
    app.delete_pod()
    assert has_started(app.hooks[earlier:], 0) and app.status() == refused

    app.config({"memory-request": "1Gi"})
    assert app.status() == SERVING


def test_the_workload_starts_after_a_rollback(juju):
    app = stranding.deploy(juju, GATED_CHARM, units=2)
    app.set_config({"resource-rollback": "1h"})
    stranding.strand(app)
    stranding.wait_until_pending(app, 1)
    earlier = len(app.hooks)
    app.set_config({"resource-rollback": "1s"})
    wait_for(lambda: app.fire("config-changed") and stranding.failure(app), "a rollback")
    stranding.settle(app)

    assert has_started(app.hooks[earlier:], 1)
    rolled_back = ops.BlockedStatus(f"{stranding.NO_ROOM.message} [resources]")
    assert [app.status(0), app.status(1)] == [rolled_back] * 2

    app.config(stranding.SMALL)
    assert [app.status(0), app.status(1)] == [SERVING] * 2
