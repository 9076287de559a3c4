"""What happens around a change. No old pod ends, and no guard starts, until a function yields.

The rest of the function runs while the pods are replaced.
"""

import time

from tests.sandbox.kubelet.pod import timestamp

from .site import AFTER

_SANDBOX_TOO_SMALL = "runc create failed: container init was OOM-killed (memory limit too low?)"
_NO_NETWORK = 'failed to setup network for sandbox "0a1b": plugin type="calico" failed (add)'
_NO_PROGRAM = 'unable to start container process: exec: "/bin/app": no such file or directory'


# Changes that must be taken back. Each yields the reason.


def memory_is_taken(site):
    site.grow()
    site.fill_node()
    yield "NO_ROOM"


def cpu_is_taken(site):
    site.ask(requests_cpu=site.random.choice(["1", "2500m", "4"]))
    site.fill_node("cpu")
    yield "NO_ROOM"


def memory_is_taken_and_a_refresh_comes(site):
    site.grow()
    site.fill_node()
    site.app.refresh(image_tag="2", settle=False)
    yield "NO_ROOM"


def label_is_removed(site):
    site.ask(override={"spec": {"nodeSelector": {"disk": "fast"}}})
    site.cluster.patch("Node", site.name, {"metadata": {"labels": {"disk": None}}})
    yield "NO_NODE"


def quota_arrives(site):
    site.grow()
    site.cluster.add_limit_range("init", {"defaultRequest": {"memory": "1Mi"}}, namespace=site.name)
    site.cluster.add_quota("memory", {"requests.memory": "1Gi"}, site.name)
    yield "NOT_CREATED"


def limit_range_arrives(site):
    site.grow()
    site.cluster.add_limit_range("late", {"max": {"memory": "1200Mi"}}, namespace=site.name)
    yield "NOT_CREATED"


def kubelet_rejects(site):
    reason = site.random.choice(
        ["OutOfmemory", "TopologyAffinityError", "UnexpectedAdmissionError"]
    )
    site.kubelet.reject(site.requests(site.grow()), reason=reason)
    yield "REJECTED"


def sandbox_is_too_small(site):
    site.shrink()
    site.kubelet.fail_sandbox(site.is_unit, below="200Mi", message=_SANDBOX_TOO_SMALL)
    yield "NO_SANDBOX"


def container_is_too_small(site):
    site.shrink()
    site.kubelet.fail_start(site.is_unit, below="200Mi")
    yield "NOT_STARTED"


def workload_needs_more(site):
    site.shrink(mode=site.random.choice(["recreate", "in-place", "in-place-or-recreate"]))
    site.kubelet.oom_kill(site.is_unit, below="200Mi", after=site.random.choice([0, 0.5]))
    yield "OOM_KILLED"


def workload_needs_more_disk(site):
    site.ask(limits_ephemeral_storage="2Gi")
    site.kubelet.evict(site.is_unit, below={"ephemeral-storage": "3Gi"})
    site.start_with_hooks()
    yield "EVICTED"


FAILING = (
    *(memory_is_taken, cpu_is_taken, memory_is_taken_and_a_refresh_comes, label_is_removed),
    *(quota_arrives, limit_range_arrives, kubelet_rejects, sandbox_is_too_small),
    *(container_is_too_small, workload_needs_more, workload_needs_more_disk),
)


# Changes that must stay. Each yields a test for its symptom, and then ends the trouble.


def _struck(rule, times=1):
    yield lambda: rule.count >= times
    rule.end()


def image_is_slow(site):
    site.grow()
    yield from _struck(site.kubelet.pull_slowly(site.is_unit))


def volume_is_slow(site):
    is_new = site.requests(site.grow())
    site.kubelet.hold("start", is_new)
    yield lambda: any(map(is_new, site.app.pods().values()))
    site.kubelet.release("start", is_new)


def workload_crashes(site):
    site.shrink()
    yield from _struck(site.kubelet.crash(site.is_unit, below="200Mi"), 4)


def program_is_missing(site):
    site.shrink()
    yield from _struck(site.kubelet.fail_start(site.is_unit, message=_NO_PROGRAM), 3)


def network_is_down(site):
    site.shrink()
    yield from _struck(site.kubelet.fail_sandbox(site.is_unit, message=_NO_NETWORK), 2)


def two_oom_kills(site):
    site.shrink()
    yield from _struck(site.kubelet.oom_kill(site.is_unit, below="200Mi", times=2), 2)


def oom_kills_at_a_higher_limit(site):
    yield from _struck(site.kubelet.oom_kill(site.requests(site.grow())), 4)


def oom_kills_from_before(site):
    rule = site.kubelet.oom_kill(site.is_unit, after=0.5)
    site.wait_for(lambda: rule.count >= 2 * site.units)
    site.shrink()
    yield from _struck(rule, rule.count + 5)


def one_rejection(site):
    is_new = site.requests(site.grow())
    site.kubelet.reject(is_new, reason="OutOfmemory", times=1)
    yield from _struck(site.kubelet.pull_slowly(is_new))


def node_is_cordoned(site):
    site.grow()
    site.cluster.patch("Node", site.name, {"spec": {"unschedulable": True}})
    yield lambda: _pending(site)
    site.cluster.patch("Node", site.name, {"spec": {"unschedulable": False}})


def cpu_is_taken_as_memory_grows(site):
    site.grow()
    site.cluster.add_tenant("late", node=site.name, requests={"cpu": "16"}, namespace=site.name)
    yield lambda: _pending(site)
    site.cluster.delete("Pod", "late", site.name)


def no_pod_may_be_created(site):
    site.grow()
    site.wait_for(lambda: any(map(site.is_guard, site.cluster.list("Pod", site.name))))
    site.cluster.add_quota("none", {"pods": "0"}, site.name)
    yield lambda: len(site.app.pods()) < site.units
    site.cluster.delete("ResourceQuota", "none", site.name)
    site.app.repatch(image_tag="2")  # The controller is backing off.


def autoscaler_brings_a_node(site):
    is_new = site.requests(site.grow())
    site.fill_node()
    site.kubelet.release("deletion", site.is_unit)
    pod = site.wait_for(lambda: next(filter(is_new, site.app.pods().values()), None))
    site.kubelet.hold("deletion", site.is_unit)
    involved = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
    event = {"kind": "Event", "metadata": {"name": "scale-up"}, "reason": "TriggeredScaleUp"}
    event |= {"firstTimestamp": timestamp(), "lastTimestamp": timestamp()}
    site.cluster.create({**event, "involvedObject": {"kind": "Pod", **involved}}, site.name)
    yield lambda: _pending(site)
    site.cluster.add_node(f"{site.name}-new", memory="32Gi", labels={"case": site.name})


def partition_is_held(site):
    def hold(partition):
        body = {"spec": {"updateStrategy": {"rollingUpdate": {"partition": partition}}}}
        site.cluster.patch("StatefulSet", site.app.name, body, site.name, manager="charm-refresh")

    hold(site.units)
    site.grow()
    until = time.monotonic() + AFTER
    yield lambda: time.monotonic() > until
    hold(0)


def _pending(site):
    pods = site.app.pods().values()
    return any(
        c.get("reason") == "Unschedulable" for p in pods for c in p["status"].get("conditions", ())
    )


GOOD = (
    *(image_is_slow, volume_is_slow, workload_crashes, program_is_missing, network_is_down),
    *(two_oom_kills, oom_kills_at_a_higher_limit, oom_kills_from_before, one_rejection),
    *(node_is_cordoned, cpu_is_taken_as_memory_grows, no_pod_may_be_created),
    *(autoscaler_brings_a_node, partition_is_held),
)
