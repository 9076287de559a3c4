"""What the real kubelet reports at each kind of step. The stand-in is held to the same records.

A record has a `pod`, which is a pod's spec, any `objects` that it needs, and `steps`. A step may
name a `cause`, which the caller brings about first, and then does `start`, `resize` or `delete`.
The pod must then pass through the statuses under `shows`, in order; others may come between.
Fields under `varies` depend on timing at that step, and are left out.
When a record no longer holds, the failure prints what the pod did show, ready to paste.
"""

import contextlib
import pathlib
import queue
import re
import threading
import time

import yaml

from tests.node.harness.pods import LEAN

NODE_SIZE = {"cpu": "1", "memory": "3848888Ki"}
"""What the real node has to allocate."""
_VARYING_FIELDS = {
    *("lastProbeTime", "lastTransitionTime", "startTime", "startedAt", "finishedAt"),
    *("hostIP", "hostIPs", "podIP", "podIPs", "containerID", "image", "imageID"),
}
_ALWAYS_ALIKE = {"ContainersReady", "Initialized", "PodScheduled", "charm"}
"""Conditions, and a container, that would only lengthen the records."""
_VARYING_TEXT = {
    r"back-off \d+s": "back-off Ns",
    r"_[\w-]+\([0-9a-f-]{36}\)": "_NAMESPACE(UID)",
    r"(?<=usage \()\d+|(?<=capacity: )\d+|(?<=used: )\d+": "N",
}


def load():
    """Every record, by its name."""
    paths = sorted(pathlib.Path(__file__).parent.glob("*.yaml"))
    return {path.stem: {"name": path.stem, **yaml.safe_load(path.read_text())} for path in paths}


def trim(pod, ignore=()):
    """A pod's status without what varies. Conditions go by type, and containers by name."""
    status = _without(pod["status"], {*_VARYING_FIELDS, *ignore})
    for field, key in (("conditions", "type"), ("containerStatuses", "name")):
        if entries := status.pop(field, None):
            status[field] = {entry.pop(key): entry for entry in entries}
    if "deletionTimestamp" in pod["metadata"]:
        status["terminating"] = True
    return _without(status, {*_ALWAYS_ALIKE, *ignore})


def _without(value, fields):
    if isinstance(value, dict):
        return {key: _without(each, fields) for key, each in value.items() if key not in fields}
    if isinstance(value, list):
        return [_without(each, fields) for each in value]
    for pattern, replacement in _VARYING_TEXT.items() if isinstance(value, str) else ():
        value = re.sub(pattern, replacement, value)
    return value


def replay(cluster, node, record, cause, *, ignore=(), timeout=120):
    """Take a pod through a record's steps, and fail at the first that looks otherwise.

    `cause(word, pod_name)` brings a step's cause about. `ignore` names fields and condition types
    to leave out, at any depth.
    """
    name = record["name"]
    for body in record.get("objects", ()):
        cluster.apply(body, "sandbox")
    updates = queue.SimpleQueue()
    for step in record["steps"]:
        if "cause" in step:
            cause(step["cause"], name)
        if step.get("start"):
            spec = {**LEAN, **record["pod"], "nodeName": node}
            pod = cluster.create({"kind": "Pod", "metadata": {"name": name}, "spec": spec})
            threading.Thread(target=_watch, args=(cluster, pod, updates), daemon=True).start()
        elif "resize" in step:
            containers = [{"name": key, "resources": new} for key, new in step["resize"].items()]
            cluster.patch("Pod", name, {"spec": {"containers": containers}}, subresource="resize")
        elif step.get("delete"):
            cluster.delete("Pod", name)
        deadline = time.monotonic() + timeout
        left_out = {*ignore, *step.get("varies", ())}
        for wanted in step["shows"]:
            either = _without([wanted, step.get("or_shows", wanted)], left_out)
            _expect_status(updates, either, left_out, deadline, step["name"])
        for wanted in step.get("events", ()):
            _expect_event(cluster, pod, wanted, deadline, step["name"])


def _watch(cluster, pod, updates):
    metadata = pod["metadata"]
    selector = f"metadata.name={metadata['name']}"
    since = metadata["resourceVersion"]
    with contextlib.suppress(Exception):  # The cluster may stop first.
        for kind, seen in cluster.watch("Pod", fieldSelector=selector, resourceVersion=since):
            updates.put(seen)
            if kind == "DELETED":
                break
    updates.put(None)


def _expect_status(updates, either, ignore, deadline, step):
    seen = []
    while not any(wanted in seen for wanted in either):
        pod = None
        with contextlib.suppress(queue.Empty):
            pod = updates.get(timeout=max(0, deadline - time.monotonic()))
        assert pod, _difference(step, either[0], seen)
        seen.append(trim(pod, ignore))


def _expect_event(cluster, pod, wanted, deadline, step):
    while True:
        events = cluster.list("Event", fieldSelector=f"involvedObject.uid={pod['metadata']['uid']}")
        seen = [_without({key: event[key] for key in wanted}, ()) for event in events]
        if wanted in seen:
            return
        assert time.monotonic() < deadline, _difference(step, wanted, seen)
        time.sleep(0.2)


def _difference(step, wanted, seen):
    return yaml.safe_dump({"step": step, "wanted": wanted, "seen": seen}, default_flow_style=None)
