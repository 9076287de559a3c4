"""Resizing a running container."""

import json

import ops

from .harness import juju, pods

IN_PLACE = {"resize-mode": "in-place"}
RESTARTING = "resize_policy={'cpu': 'RestartContainer', 'memory': 'RestartContainer'}"


def resize(app, config):
    app.config(config, settle=False)
    app.wait_for(
        lambda: all(status == ops.ActiveStatus() for status in app.statuses()),
        "every unit to be Active",
        hook="update-status",
    )
    app.settle()


def test_awkward_amounts_then_deferred_then_infeasible(cluster):
    app = juju.deploy(cluster, config=IN_PLACE)
    running = app.identity()

    resize(
        app, {"cpu": "0.7505", "cpu-request": "0.25", "memory": "0.9Gi", "memory-request": "50M"}
    )
    assert int(app.cgroup("memory.max")) == 966367642 // 4096 * 4096
    assert (app.cgroup("cpu.max"), app.cgroup("cpu.weight")) == ("75100 100000", "10")

    resize(app, {"memory": "71974912"})  # The kubelet's status spells this as 70288Ki.
    assert int(app.cgroup("memory.max")) == 71974912
    assert app.fire("update-status").writes == []

    # Only without the pre-flight is the kubelet asked for what does not fit.
    neighbour = pods.container(resources={"requests": {"memory": "2Gi"}})
    cluster.add_pod("neighbour", containers=[neighbour])
    cluster.wait_for_pod("neighbour")
    two = {"memory": "2Gi", "memory-request": "2Gi"}
    (hook,) = app.config(two, settle=False)
    assert (hook.status.name, hook.writes) == ("blocked", [])
    app.config({"resource-preflight": "off"}, settle=False)
    app.wait_for_status("waiting", "deferred")
    assert int(app.cgroup("memory.max")) == 71974912
    cluster.delete("Pod", "neighbour")
    app.wait_for_status("active")
    assert int(app.cgroup("memory.max")) == 2 << 30

    app.config({"memory": "900Gi", "memory-request": "900Gi"}, settle=False)
    app.wait_for_status("blocked", "infeasible")
    app.settle()
    assert app.resources(unit=0)["limits"]["memory"] == "2Gi"
    assert int(app.cgroup("memory.max")) == 2 << 30
    assert app.identity() == running


def test_a_limit_below_the_usage_is_never_claimed_and_the_status_says_why(cluster):
    app = juju.deploy(cluster, config=IN_PLACE)
    running = app.identity()
    # Clean page cache, which the kernel could drop, counts as usage too.
    cluster.execute(app.pod(), "dd if=/dev/zero of=/tmp/file bs=1M count=150 conv=fsync")
    cluster.wait_for_usage(app.pod(), 150)

    # The kubelet shows a first limit in the pod's status, although it refuses to apply it.
    app.config({"memory": "50Mi"}, settle=False)
    app.wait_for_status("waiting", "usage")
    assert pods.container_status(app.pod())["resources"]["limits"] == {"memory": "50Mi"}
    assert app.cgroup("memory.max") == "max"
    report = app.report()
    assert (report["limits"], report["is_ready"]) == ({}, False)
    shown = json.loads(app.command("status", "--format=json").stdout)["containers"]["workload"]
    assert "50Mi" not in shown.get("limits", {}).get("memory", {}).get("in_force", {}).values()

    resize(app, {"memory": "400Mi"})
    assert int(app.cgroup("memory.max")) == 400 << 20

    app.config({"memory": "100Mi"}, settle=False)
    cause, way_out = app.wait_for_status("waiting", "usage").split(";")
    assert "below" in cause
    assert "ask for more" in way_out
    assert int(app.cgroup("memory.max")) == 400 << 20
    assert app.report()["limits"] == {"memory": "400Mi"}
    assert app.identity() == running


def test_containers_restart_once_and_a_fatal_limit_stops_at_the_first_unit(cluster):
    app = juju.deploy(cluster, RESTARTING, units=2, command=pods.needs_memory(60))
    uids = app.uids()

    resize(app, {**IN_PLACE, "cpu-request": "100m", "memory-request": "20Mi", "memory": "200Mi"})
    assert [pods.restarts(pod) for pod in app.pods().values()] == [1, 1]
    assert [int(app.cgroup("memory.max", unit=unit)) for unit in (0, 1)] == [200 << 20] * 2
    before = {unit: app.identity(unit=unit) for unit in (0, 1)}

    # After each restart, a container is Ready for a moment before it is killed.
    app.config({"memory": "30Mi"}, settle=False)
    app.wait_for(
        lambda: any(pods.restarts(pod) >= 4 for pod in app.pods().values()),
        "a third restart",
        hook="update-status",
    )
    (spared,) = [unit for unit, pod in app.pods().items() if pods.restarts(pod) == 1]
    assert pods.last_exit(app.pod(1 - spared)) == "OOMKilled"
    assert app.identity(unit=spared) == before[spared]
    assert int(app.cgroup("memory.max", unit=spared)) == 200 << 20
    assert app.uids() == uids
