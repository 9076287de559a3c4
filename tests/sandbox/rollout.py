"""Whether Kubernetes has anything left to do for a StatefulSet."""

import enum


class Rollout(enum.Enum):
    MOVING = enum.auto()
    DONE = enum.auto()
    HELD = enum.auto()
    """A test keeps the kubelet from its next step, or has it fail a pod again and again."""
    STUCK = enum.auto()
    """A pod was refused, by the scheduler or by admission. A retry may yet succeed."""


def state_of(cluster, statefulset, pods):
    """`pods` is by ordinal."""
    spec, status = statefulset["spec"], statefulset["status"]
    if not is_observed(statefulset):
        return Rollout.MOVING
    wanted = range(spec["replicas"])
    states = {n: _pod_state(cluster.kubelet, pod, n in wanted) for n, pod in pods.items()}
    for ordinal in set(wanted) - set(pods):
        refused = _was_refused(cluster, statefulset, ordinal)
        states[ordinal] = Rollout.STUCK if refused else Rollout.MOVING

    strategy = spec["updateStrategy"]
    if strategy["type"] == "RollingUpdate":
        for ordinal in reversed(wanted[strategy.get("rollingUpdate", {}).get("partition", 0) :]):
            pod = pods.get(ordinal)
            if pod and not is_terminating(pod) and not _is_updated(pod, status):
                return Rollout.MOVING
            if states[ordinal] is not Rollout.DONE:
                break
    for state in (Rollout.MOVING, Rollout.STUCK, Rollout.HELD):
        if state in states.values():
            return state
    counted = status.get("readyReplicas", 0), status.get("updatedReplicas", 0), status["replicas"]
    actual = len(pods), sum(_is_updated(pod, status) for pod in pods.values()), len(pods)
    return Rollout.DONE if counted == actual else Rollout.MOVING


def is_observed(statefulset):
    return statefulset["status"].get("observedGeneration") == statefulset["metadata"]["generation"]


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def _is_updated(pod, status):
    return pod["metadata"]["labels"]["controller-revision-hash"] == status["updateRevision"]


def _pod_state(kubelet, pod, is_wanted):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    if is_terminating(pod):
        steps = (
            ["deletion", "removal"]
            if pod["status"]["phase"] in ("Succeeded", "Failed")
            else ["deletion"]
        )
    elif not is_wanted:
        steps = []
    elif not pod["spec"].get("nodeName"):
        ignored = pod["spec"]["schedulerName"] != "default-scheduler"
        return Rollout.STUCK if ignored or "PodScheduled" in conditions else Rollout.MOVING
    elif rules := kubelet.rules_to_come(pod):
        is_endless = any(rule.count and rule.is_endless() for rule in rules)
        return Rollout.HELD if is_endless and _has_failed(pod, rules) else Rollout.MOVING
    elif conditions.get("Ready") == "True":
        # Its last rule may have struck since we read it.
        return Rollout.MOVING if kubelet.is_outdated(pod) else Rollout.DONE
    else:
        steps = ["readiness" if pod["status"]["phase"] == "Running" else "start"]
    return Rollout.HELD if any(kubelet.is_held(step, pod) for step in steps) else Rollout.MOVING


def _has_failed(pod, rules):
    """Whether this pod shows a failure. One that is rejected or evicted is gone too soon."""
    entries = pod["status"].get("containerStatuses", ())
    return any(rule.kind in ("reject", "evict") for rule in rules) or any(
        "running" not in entry["state"] or entry["restartCount"] for entry in entries
    )


def _was_refused(cluster, statefulset, ordinal):
    metadata = statefulset["metadata"]
    selector = f"involvedObject.uid={metadata['uid']},reason=FailedCreate"
    events = cluster.list("Event", metadata["namespace"], fieldSelector=selector)
    return any(f"{metadata['name']}-{ordinal} " in event["message"] for event in events)
