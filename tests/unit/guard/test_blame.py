"""The rule, on Kubernetes' own messages. The functional tests show that it hears them."""

import json
import math

import pytest

from resource_patch import _stored
from resource_patch._guard.blame import NewPods
from resource_patch._guard.record import ChangedAmount, RecordedChange, RollbackCause, read_change
from resource_patch._kube.objects import CHANGES_ANNOTATION

MORE = ChangedAmount("workload", "requests", "memory", "6Gi", True, "memory-request")
LESS = ChangedAmount("workload", "limits", "memory", "8Mi", False, "memory")
CHANGE = RecordedChange(
    "id", "values", 0, 120, False, ["demo-0"], ["old"], [MORE], [], [], {}, {}, None
)
STATEFULSET = {
    "metadata": {"name": "demo", "uid": "u", "generation": 2},
    "spec": {"replicas": 1},
    "status": {"observedGeneration": 2, "updateRevision": "new"},
}
NO_MEMORY = "0/2 nodes are available: 1 Insufficient memory, 1 Too many pods."
NEVER = ("", math.inf)


def at(seconds):
    return f"1970-01-01T00:{seconds // 60:02}:{seconds % 60:02}Z"


def pod(revision="new", node=None, **status):
    labels = {"controller-revision-hash": revision}
    metadata = {"name": "demo-0", "uid": "u", "labels": labels, "creationTimestamp": at(10)}
    return {"metadata": metadata, "spec": {"nodeName": node}, "status": status}


def pending(message=NO_MEMORY, reason="Unschedulable", **others):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return pod(conditions=[condition], **others)


def waiting(reason, message="", name="workload"):
    state = {"waiting": {"reason": reason, "message": message}}
    return pod(node="n", containerStatuses=[{"name": name, "state": state}])


def event(reason, seconds, message="", uid="u"):
    times = {"firstTimestamp": at(seconds), "lastTimestamp": at(seconds)}
    about = {"involvedObject": {"uid": uid}, "metadata": {"creationTimestamp": at(seconds)}}
    return {"reason": reason, "message": message, **times, **about}


def judge(pod, *events, now=200, refusal="", **change):
    """Return what is blamed and when it is due, or None if nothing is wrong."""
    new_pods = NewPods(CHANGE._replace(**change), STATEFULSET, [pod] if pod else [], now)
    for failure, _ in new_pods.problems(lambda _: list(events), lambda: refusal):
        return failure.what, failure.time
    return None


def test_a_pod_without_a_node():
    assert judge(pending()) == ("memory 6Gi", 130)
    assert judge(pending(), amounts=[MORE._replace(is_raised=False)]) == NEVER
    assert judge(pending("1 Insufficient cpu. preemption: 1 Insufficient memory.")) == NEVER
    assert judge(pending(revision="old")) is None
    assert judge(pending(), pods=[]) is None
    assert judge(pending(reason="SchedulingGated")) is None
    assert judge(pod()) is None
    assert judge(pod(), fields=["schedulerName"]) == ("schedulerName", 130)
    assert judge(pending("1 node(s) had untolerated taint"), fields=["env"]) == NEVER
    unbound = pending("pod has unbound immediate PersistentVolumeClaims")
    assert judge(unbound, fields=["nodeSelector"]) == NEVER


def test_a_node_that_is_coming_is_waited_for_but_not_for_ever():
    for promise in ("TriggeredScaleUp", "Nominated"):
        assert judge(pending(), event(promise, 20)) == ("memory 6Gi", 920)
    declined = event("TriggeredScaleUp", 20), event("NotTriggerScaleUp", 90)
    assert judge(pending(), *declined) == ("memory 6Gi", 130)
    assert judge(pending(), event("TriggeredScaleUp", 20, uid="earlier")) == ("memory 6Gi", 130)
    assert judge(pending(nominatedNodeName="n")) == ("memory 6Gi", 910)


def test_a_pod_that_is_not_created():
    refused = event("FailedCreate", 30, "create Pod demo-0 in StatefulSet demo failed error: no")
    assert judge(None, refused, refusal="exceeded quota: requests.memory") == ("memory 6Gi", 150)
    assert judge(None, refused, refusal="denied", fields=["env"]) == ("env", 150)
    assert judge(None, refused, refusal="") == NEVER
    assert judge(None, refused, refusal="denied", now=149) is None
    assert judge(None, refusal="denied") == ("memory 6Gi", 180)


@pytest.mark.parametrize(
    ("reason", "fields", "verdict"),
    [
        ("OutOfmemory", [], ("memory 6Gi", 50)),
        ("TopologyAffinityError", [], ("memory 6Gi", 50)),
        ("SysctlForbidden", ["securityContext"], ("securityContext", 50)),
        ("SysctlForbidden", [], NEVER),
        ("OutOfpods", [], NEVER),
        ("Evicted", [], None),
    ],
)
def test_a_kubelet_must_go_on_rejecting(reason, fields, verdict):
    events = [event(reason, seconds, uid=str(seconds)) for seconds in (20, 21, 55)]
    assert judge(pod(node="n"), *events, now=60, fields=fields) == verdict
    assert judge(pod(node="n"), *events, now=100, fields=fields) is None
    assert judge(pod(node="n"), events[-1], now=60, fields=fields) is None


def test_the_runtime_must_name_what_changed():
    too_low = waiting("CreateContainerError", "set memory limit 8388608 too low")
    assert judge(too_low, amounts=[LESS]) == ("memory 8Mi", 40)
    assert judge(too_low, amounts=[LESS._replace(is_raised=True)]) == NEVER
    assert judge(too_low, amounts=[LESS._replace(container="other")]) == NEVER
    assert judge(waiting("ImagePullBackOff", "memory"), amounts=[LESS]) is None
    secret = waiting("CreateContainerConfigError", 'secret "db" not found')
    assert (judge(secret, fields=["env"]), judge(secret)) == (("env", 40), NEVER)

    creating, fields = waiting("ContainerCreating"), ["runtimeClassName"]
    handler = event("FailedCreatePodSandBox", 11, 'no runtime for "kata" is configured')
    assert judge(creating, handler, fields=fields) == ("runtimeClassName", 40)
    assert judge(creating, handler, event("Pulling", 12), fields=fields) is None


def stored(value):
    return {"metadata": {"annotations": {CHANGES_ANNOTATION: json.dumps({"rollback": value})}}}


def test_the_record_ignores_what_it_does_not_know_or_cannot_read():
    change = CHANGE._replace(failure=RollbackCause("NO_ROOM", "memory 6Gi", "", "demo-0", "", 1))
    text = _stored.encode(change)
    assert read_change(stored({**text, "newer": 1})) == change
    for damage in ({"since": "now"}, {"amounts": [3]}, {"pods": [[]]}, {"failure": {"kind": 1}}):
        assert read_change(stored({**text, **damage})) is None
    assert [read_change(stored(value)) for value in (None, [], "x", {})] == [None] * 4
