"""A change that does not come up is taken back."""

import time

from .harness import juju, pods

GUARDS = {"labelSelector": "charm-resource-patch/role=guard"}


def test_the_guard_brings_back_a_lone_unit_that_loses_its_room(cluster):
    config = {"memory": "200Mi", "resize-mode": "in-place"}  # That spares a second pod.
    app = juju.deploy(cluster, "rollback_after=20", config=config, rollback=True)
    app.wait_for_status("active")
    (old,) = app.uids()

    # The finalizer keeps the old pod until a neighbour has taken the room that the pre-flight saw.
    hold = {"metadata": {"finalizers": ["sandbox.invalid/hold"]}}
    cluster.patch("Pod", "demo-0", hold, how="merge")
    (last_hook,) = app.config({"memory": "2Gi", "resize-mode": "recreate"}, settle=False)
    neighbour = pods.container(resources={"requests": {"memory": "2Gi"}})
    cluster.add_pod("neighbour", containers=[neighbour])
    cluster.wait_for_pod("neighbour")
    cluster.patch("Pod", "demo-0", {"metadata": {"finalizers": None}}, how="merge")
    cluster.wait_for_event("demo-0", "FailedScheduling")
    pending_since, peak = time.monotonic(), 0

    def runs_again():
        nonlocal peak
        for guard in cluster.list("Pod", **GUARDS):
            if pods.is_running(guard, "guard"):
                read = f"cat {pods.cgroup_folder(guard, 'guard')}/memory.peak 2> /dev/null"
                peak = max(peak, int(cluster.shell.run(read, check=False) or 0))
        pod = cluster.find("Pod", "demo-0")
        return pod and pod["metadata"]["uid"] != old and pods.is_ready(pod)

    cluster.wait_for(runs_again, "the unit to run again")

    assert app.hooks[-1] is last_hook
    assert int(app.cgroup("memory.max")) == 200 << 20
    assert 0 < peak < 64 << 20
    print(f"Pending for {time.monotonic() - pending_since:.0f} s; the guard took {peak >> 20} MiB")
    running = app.identity()
    app.settle()
    assert app.status().name == "blocked"
    assert app.report()["can_start_workload"]
    assert app.status().message.startswith("memory 2Gi rolled back: no node had room")
    cluster.wait_for(
        lambda: not (cluster.list("Job") or cluster.list("Pod", **GUARDS)), "the guard to go"
    )

    cluster.delete("Pod", "neighbour", gracePeriodSeconds=0)
    assert app.fire("config-changed").status.name == "blocked"
    assert app.resources()["limits"] == {"memory": "200Mi"}
    assert app.identity() == running


def test_a_limit_that_brings_an_oom_loop_is_taken_back(cluster):
    config = {"memory": "200Mi", "resize-mode": "in-place"}
    app = juju.deploy(cluster, config=config, command=pods.needs_memory(60), rollback=True)
    app.wait_for_status("active")

    app.config({"memory": "30Mi", "resize-mode": "recreate"}, settle=False)

    app.wait_for(lambda: pods.last_exit(app.pod()) == "OOMKilled", "the first kill")
    message = app.wait_for_status("blocked", "rolled back")
    assert message.startswith("memory 30Mi rolled back: the container was OOM-killed 3 times")
    app.settle()
    assert int(app.cgroup("memory.max")) == 200 << 20
    assert pods.restarts(app.pod()) == 0
    assert app.status().message == message
