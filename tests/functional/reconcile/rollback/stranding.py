"""An application whose new pod loses its room."""

import ops

from resource_patch._guard.record import read_change
from tests.functional.charm import operating
from tests.sandbox import wait_for

OPTIONS = [*operating.OPTIONS, "resource-rollback"]
SMALL = {"memory": "1Gi", "memory-request": "1Gi"}
LARGE = {"memory": "3Gi", "memory-request": "3Gi"}
NO_ROOM = ops.BlockedStatus("memory 3Gi rolled back: no node had room; lower memory-request")


def deploy(juju, source=None, *, config=SMALL, **options):
    """Deploy with no guard, and then set a short `resource-rollback` for the changes to come."""
    config = {**config, "resource-rollback": "off"}
    app = operating.deploy(juju, source, options=OPTIONS, config=config, **options)
    app.set_config({"resource-rollback": "1s"})
    return app


def annotate(app, name, value):
    body = {"metadata": {"annotations": {f"charm-resource-patch/{name}": value}}}
    operating.patch(app, body, "kubectl-annotate")


def take_the_room(app):
    """Leave room for each pod at 1Gi, and for one at 2Gi."""
    (node,) = app.cluster.list("Node")
    requests = {"memory": f"{8192 - 1088 * app.statefulset()['spec']['replicas'] - 1100}Mi"}
    app.cluster.add_tenant("late", node=node["metadata"]["name"], requests=requests)


def strand(app):
    """Make a change that fits, and take its room before the old pod has gone."""
    hooks = app.config(LARGE, settle=False)
    take_the_room(app)
    return hooks


def is_pending(app, unit=0):
    pod = app.pods().get(unit)
    return pod and "Unschedulable" in str(pod["status"].get("conditions"))


def wait_until_pending(app, unit=0):
    with app.in_background():
        wait_for(lambda: is_pending(app, unit), "a Pending pod")


def failure(app):
    change = read_change(app.statefulset())
    return change and change.failure


def wait_for_rollback(app):
    with app.in_background():
        wait_for(lambda: failure(app), "a rollback")
    settle(app)


def settle(app):
    """Unlike `app.settle`, this waits for a Pending pod to be replaced."""
    wait_for(lambda: app.settle(patience=0.5), "every unit to run")


def jobs(app):
    return app.cluster.list("Job", app.namespace)


def guard_pods(app):
    return app.cluster.list("Pod", app.namespace, labelSelector="job-name")


def wait_for_no_guard(app):
    def describe():
        return f"the guard to go: {[each['status'] for each in (*jobs(app), *guard_pods(app))]}"

    wait_for(lambda: not (jobs(app) or guard_pods(app)), describe)


def events(app):
    return app.cluster.list("Event", app.namespace, fieldSelector="reason=ResourcesRolledBack")
