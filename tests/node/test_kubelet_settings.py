"""Resizes under a kubelet that is not configured as by default."""

from .harness import juju

GUARANTEED = {"cpu": "100m", "memory": "200Mi"}
STATIC_MANAGERS = {
    "cpuManagerPolicy": "static",
    "kubeReserved": {"cpu": "100m"},
    "memoryManagerPolicy": "Static",
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}],
}


def test_a_cpu_limit_changes_although_the_node_enforces_none(running_node):
    running_node.reset(cpuCFSQuota=False)
    app = juju.deploy(running_node, config={"cpu": "500m", "cpu-request": "100m"})
    running = app.identity()

    app.config({"resize-mode": "in-place", "cpu": "700m"}, settle=False)

    app.wait_for_status("active")
    app.settle()
    assert app.resources()["limits"] == app.resources(unit=0)["limits"] == {"cpu": "700m"}
    assert app.cgroup("cpu.max") == "max 100000"
    assert app.fire("update-status").writes == []
    assert app.identity() == running


def test_a_static_manager_refuses_a_resize_and_the_status_names_it(running_node):
    running_node.reset(**STATIC_MANAGERS)
    app = juju.deploy(running_node, config=GUARANTEED, charm_limits=GUARANTEED)
    assert app.pod()["status"]["qosClass"] == "Guaranteed"
    running, cpu = app.identity(), app.cgroup("cpu.max")

    for change, manager in (
        ({"cpu": "200m"}, "cpu manager"),
        ({"memory": "300Mi"}, "memory manager"),
    ):
        app.config({**GUARANTEED, **change, "resize-mode": "in-place"}, settle=False)

        app.wait_for(
            lambda: manager in app.status().message.lower() and app.status().name == "blocked",  # noqa: B023
            f"the status to name the {manager}",
            hook="update-status",
        )
        assert "ask for less" not in app.status().message
        assert (app.cgroup("cpu.max"), int(app.cgroup("memory.max"))) == (cpu, 200 << 20)
    assert app.identity() == running
