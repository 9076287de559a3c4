"""Find the pod, and the node, quota or webhook, that a rollout is waiting for."""

from __future__ import annotations

import contextlib
import re
import time
from typing import TYPE_CHECKING

from .._errors import ClusterError, Forbidden
from .._kube.client import path
from .._kube.objects import condition, is_ready, is_terminating, name_of, seconds
from .._reasons import Reason
from .._reasons.reconcile import Rollout
from .._statefulset.client import StatefulSetClient
from .._statefulset.snapshot import Snapshot

if TYPE_CHECKING:
    from .._kube import types as k8s

_FIRST_MOMENTS = 60
"""Seconds for which a new pod may be starting without that being worth a word."""
_NODE_STATES = {"False": "NotReady", "Unknown": "unreachable"}


def why_slow(app: StatefulSetClient, live: Snapshot) -> Reason | None:
    """Return what holds the rollout up, or None if it may simply be on its way."""
    with contextlib.suppress(ClusterError):
        for pod in reversed(live.pods):
            is_awaited = is_terminating(pod) or not (live.is_behind(pod) or is_ready(pod))
            if is_awaited and (reason := _why_late(app, pod)):
                return reason
        if len(live.pods) < live.replicas:
            return _why_not_created(app, live)
    return None


def _why_late(app: StatefulSetClient, pod: k8s.Pod) -> Reason | None:
    name, node_name, metadata = name_of(pod), pod["spec"].get("nodeName"), pod["metadata"]
    is_late = time.time() - seconds(metadata["creationTimestamp"]) > _FIRST_MOMENTS
    if not node_name:
        return Rollout.NOT_SCHEDULED(pod=name) if is_late else None
    with contextlib.suppress(Forbidden):
        node: k8s.Node | None = app.api.find(path("v1", "nodes", node_name))
        ready = node and condition(node, "Ready")
        if state := "gone" if node is None else ready and _NODE_STATES.get(ready["status"]):
            return Rollout.NODE_DOWN(pod=name, node=node_name, state=state)
    if is_terminating(pod):  # Its timestamp is the end of the grace period.
        is_late = time.time() > seconds(metadata.get("deletionTimestamp"))
        return Rollout.NOT_ENDING(pod=name, node=node_name) if is_late else None
    return Rollout.NOT_READY(pod=name, node=node_name) if is_late else None


def _why_not_created(app: StatefulSetClient, live: Snapshot) -> Reason | None:
    """The controller tells only in an Event why it could not create a pod."""
    selector = f"involvedObject.uid={live.statefulset['metadata']['uid']}"
    events: list[k8s.Event] = list(
        app.api.items(path("v1", "events", namespace=app.namespace), {"fieldSelector": selector})
    )
    latest: dict[str, str] = {}
    for event in sorted(events, key=lambda event: seconds(event.get("lastTimestamp"))):
        if found := re.search(
            r"reate Pod (\S+) in .*?(?:failed error: (.*)|$)", event.get("message", ""), re.S
        ):
            latest[found[1]] = found[2]
    for pod, error in sorted(latest.items(), reverse=True):
        if not error or live.pod(pod):
            continue
        if quota := re.search(r"(?:exceeded|failed) quota: ([^,: ]+)", error):
            return Rollout.QUOTA_REFUSES(pod=pod, quota=quota[1])
        if webhook := re.search(r'webhook "([^"]+)"', error):
            return Rollout.WEBHOOK_REFUSES(pod=pod, webhook=webhook[1])
        return Rollout.NOT_CREATED(pod=pod, why=error.rpartition("is forbidden: ")[2])
    return None
