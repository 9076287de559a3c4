"""A change that does not come up is taken back."""

import json
import time

from tests.sandbox import ApiError

from .harness import juju, pods

GUARDS = {"labelSelector": "charm-resource-patch/role=guard"}


def probe(command="true", **fields):
    defaults = {"periodSeconds": 600, "timeoutSeconds": 60}
    return {"exec": {"command": ["sh", "-c", command]}, **defaults, **fields}


def demand_probes(cluster):
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["pods"],
        "operations": ["CREATE"],
    }
    here = {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "object.spec.containers.all(c, has(c.livenessProbe))"}],
    }
    binding = {"policyName": "probes", "validationActions": ["Deny"]}
    for suffix, spec in (("", policy), ("Binding", binding)):
        kind = f"ValidatingAdmissionPolicy{suffix}"
        cluster.create({"kind": kind, "metadata": {"name": "probes"}, "spec": spec})
        cluster.at_reset(cluster.delete, kind, "probes")

    def is_enforced():
        pod = {
            "kind": "Pod",
            "metadata": {"name": "bare"},
            "spec": {"containers": [pods.container()]},
        }
        try:
            cluster.create(pod, dryRun="All")
        except ApiError as error:
            return "probes" in error.message
        return False

    cluster.wait_for(is_enforced, "the policy")


def test_the_guard_brings_back_a_lone_unit_under_a_limit_range_and_a_policy(cluster):
    def add_probes(spec):
        for container in spec["containers"]:
            container["livenessProbe"] = probe()

    demand_probes(cluster)
    cluster.add_limit_range("floor", {"min": {"memory": "4Mi"}})
    config = {"memory": "200Mi", "resize-mode": "in-place"}  # That spares a second pod.
    app = juju.deploy(
        cluster, "rollback_after=20", config=config, rollback=True, customize=add_probes
    )
    app.wait_for_status("active")
    (old,) = app.uids()

    # The finalizer keeps the old pod until a neighbour has taken the room that the pre-flight saw.
    hold = {"metadata": {"finalizers": ["sandbox.invalid/hold"]}}
    cluster.patch("Pod", "demo-0", hold, how="merge")
    app.change({"memory": "2Gi", "resize-mode": "recreate"})
    last_hook = app.hooks[-1]
    print(f"the hook that wrote the change took {last_hook.seconds:.0f} s")
    neighbour = pods.container(resources={"requests": {"memory": "2Gi"}}, livenessProbe=probe())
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

    app.change({"memory": "30Mi", "resize-mode": "recreate"})

    app.wait_for(lambda: pods.last_exit(app.pod()) == "OOMKilled", "the first kill")
    message = app.wait_for_status("blocked", "rolled back")
    assert message.startswith("memory 30Mi rolled back: the container was OOM-killed 3 times")
    app.settle()
    assert int(app.cgroup("memory.max")) == 200 << 20
    assert pods.restarts(app.pod()) == 0
    assert app.status().message == message


def test_a_sandbox_that_fails_is_taken_back(cluster):
    app = juju.deploy(
        cluster, "rollback_after=30", rollback=True, customize=lambda spec: spec.pop("hostNetwork")
    )

    annotations = {"kubernetes.io/ingress-bandwidth": "plenty"}
    app.change({"pod-overrides": json.dumps({"metadata": {"annotations": annotations}})})

    cluster.wait_for_event("demo-0", "FailedCreatePodSandBox")
    assert "annotations rolled back" in app.wait_for_status("blocked", "rolled back")
    app.settle()
    assert not annotations.keys() & app.pod()["metadata"]["annotations"].keys()


def test_a_cpu_limit_at_which_probes_kill_the_workload_is_taken_back(cluster):
    def add_probe(spec):
        count = "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done".replace("$", "$$")
        timing = {"periodSeconds": 10, "timeoutSeconds": 20, "failureThreshold": 1}
        spec["containers"][1]["livenessProbe"] = probe(count, **timing)

    app = juju.deploy(cluster, rollback=True, customize=add_probe)

    app.change({"cpu": "20m"})

    app.wait_for(lambda: app.resources(unit=0).get("limits") and pods.restarts(app.pod()), "a kill")
    assert "Liveness probe failed" in cluster.wait_for_event("demo-0", "Unhealthy")["message"]
    assert app.wait_for_status("blocked", "rolled back").startswith("cpu 20m rolled back")
    app.settle()
    assert (app.cgroup("cpu.max").split()[0], pods.restarts(app.pod())) == ("max", 0)
