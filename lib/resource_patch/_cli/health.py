"""Which units are stranded, and why."""

from __future__ import annotations

import collections
import contextlib
import re
import time
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from .._errors import Forbidden
from .._kube.client import path
from .._kube.objects import (
    Json,
    is_finished,
    is_ready,
    is_terminating,
    is_unschedulable,
    is_unscheduled,
    name_of,
    runs_hooks,
)
from .._reconcile.checks import change_of
from .._reconcile.status import scheduler_reason
from .._statefulset.client import StatefulSetClient
from .._statefulset.snapshot import Snapshot

if TYPE_CHECKING:
    from .._kube import types as k8s

Stranded = Literal["pending", "refused", "rejected", "failing"]
State = Literal["running", "not ready", "starting", "stopping", "missing"] | Stranded

WATCH_TIME = 3.0
"""Seconds for which we watch a unit that is between states, before we judge it."""
LOOP_WATCH_TIME = 12.0
"""The same, once we have seen a pod of it replaced."""

_LOOP = 3
"""So many pods for one unit in that time are a loop; one failure may be an eviction."""
_CLEAR: tuple[State, ...] = ("running", "not ready", "pending")


class Unit(NamedTuple):
    """How one unit stands."""

    ordinal: int
    state: State
    pod: k8s.Pod | None = None
    reason: str = ""

    @property
    def is_stranded(self) -> bool:
        """Whether its pod cannot be created, has no node, or is rejected or cannot start there."""
        return self.state in get_args(Stranded)

    @property
    def node(self) -> str | None:
        """The node that its pod is on."""
        return self.pod["spec"].get("nodeName") if self.pod else None

    @property
    def uid(self) -> str:
        """Its pod's UID."""
        return self.pod["metadata"]["uid"] if self.pod else ""

    def describe(self, application: str) -> str:
        """Return one line about the unit."""
        words = {
            "pending": "is Pending",
            "refused": "has no pod",
            "missing": "has no pod yet",
            "rejected": "is rejected by its node",
            "failing": "cannot start",
        }
        line = f"{application}/{self.ordinal} {words.get(self.state, f'is {self.state}')}"
        return f"{line}: {self.reason}" if self.reason else line

    def as_dict(self, application: str) -> Json:
        """Return the unit as JSON values."""
        return {
            "unit": f"{application}/{self.ordinal}",
            "state": self.state,
            "stranded": self.is_stranded,
            "node": self.node,
            "reason": self.reason or None,
        }


def examine(app: StatefulSetClient) -> list[Unit]:
    """Return every unit, having watched for a moment those that one look cannot judge."""
    started = time.monotonic()
    # The controller replaces a pod that its kubelet rejects at once, so that shows only over time.
    pods_seen: dict[int, set[str]] = collections.defaultdict(set)
    while True:
        live = app.live()
        units = units_of(live)
        for unit in units:
            if unit.state == "rejected" or (unit.pod and not live.is_behind(unit.pod)):
                pods_seen[unit.ordinal].add(unit.uid)
        counts = [len(pods_seen[unit.ordinal]) for unit in units if unit.state not in _CLEAR]
        patience = LOOP_WATCH_TIME if _LOOP - 1 in counts else WATCH_TIME
        is_clear = live.newest_revision and all(count >= _LOOP for count in counts)
        if is_clear or time.monotonic() - started > patience:
            return [_judged(app, unit, len(pods_seen[unit.ordinal]) >= _LOOP) for unit in units]
        app.pause()


def units_of(live: Snapshot) -> list[Unit]:
    """Return every unit as one look shows it."""
    name = name_of(live.statefulset)
    ordinals = change_of(live, live.template, {}).ordinals
    failing = {name_of(pod): reason for pod, reason in live.failing_pods}
    units = [_of_pod(ordinal, live.pod(f"{name}-{ordinal}")) for ordinal in ordinals]
    return [u._replace(reason=u.reason or failing.get(f"{name}-{u.ordinal}", "")) for u in units]


def _of_pod(ordinal: int, pod: k8s.Pod | None) -> Unit:
    if pod is None:
        return Unit(ordinal, "missing")
    status = pod["status"]
    # A pod that has run fails too as it is stopped, but with no reason of its own.
    if status.get("phase") == "Failed" and (reason := status.get("reason")):
        reason = ": ".join(filter(None, (reason, status.get("message"))))
        return Unit(ordinal, "rejected", pod, reason)
    if is_terminating(pod) or is_finished(pod):
        return Unit(ordinal, "stopping", pod)
    if is_unscheduled(pod) and (node := status.get("nominatedNodeName")):
        return Unit(ordinal, "starting", pod, f"the scheduler is making room on {node}")
    if is_unschedulable(pod):
        return Unit(ordinal, "pending", pod, scheduler_reason(pod))
    if status.get("phase") != "Running":
        return Unit(ordinal, "starting", pod)
    return Unit(ordinal, "running" if is_ready(pod) else "not ready", pod)


def _judged(app: StatefulSetClient, unit: Unit, is_loop: bool) -> Unit:
    """Give a unit that has stayed between states its reason, which only events hold."""
    name = f"{app.name}-{unit.ordinal}"
    if unit.state == "missing":
        uid = app.live().statefulset["metadata"]["uid"]
        prefix = f'create Pod {name} in .*? failed error: (pods "{name}" is forbidden: )?'
        for message in _warnings(app, f"involvedObject.uid={uid},reason=FailedCreate"):
            if match := re.match(prefix, message, re.IGNORECASE):
                return unit._replace(state="refused", reason=message[match.end() :])
    if is_loop and unit.state not in (*_CLEAR, "rejected"):
        messages = _warnings(app, f"involvedObject.name={name},source=kubelet")
        reason = next(iter(messages), "its pod is replaced again and again")
        return unit._replace(state="rejected", reason=reason)
    if unit.state == "starting" and unit.pod and is_unscheduled(unit.pod):
        scheduler = unit.pod["spec"].get("schedulerName")
        if scheduler != "default-scheduler":
            return unit._replace(state="pending", reason=f"scheduler {scheduler} has not answered")
    # A pod that names its node goes round the scheduler, so no condition says that it is stuck.
    node = app.live().template["spec"].get("nodeName")
    if unit.state == "starting" and node and node == unit.node:
        with contextlib.suppress(Forbidden):
            if app.api.find(path("v1", "nodes", node)) is None:
                return unit._replace(state="pending", reason=f"node {node} does not exist")
    # No sizing or placement mends an image that cannot be pulled.
    failing = [pod for pod, reason in app.live().failing_pods if "Image" not in reason]
    if unit.pod and unit.pod in failing and not runs_hooks(unit.pod):
        events = _warnings(app, f"involvedObject.uid={unit.uid},source=kubelet")
        return unit._replace(state="failing", reason=": ".join([unit.reason, *events[:1]]))
    return unit


def _warnings(app: StatefulSetClient, selector: str) -> list[str]:
    """Return the messages of warning events, the newest first."""
    events = path("v1", "events", namespace=app.namespace)
    try:
        found = list(app.api.items(events, {"fieldSelector": f"type=Warning,{selector}"}))
    except Forbidden:
        return []
    found.reverse()  # Times are in whole seconds; within one, the later name is the later event.
    found.sort(key=lambda event: event.get("lastTimestamp") or "", reverse=True)
    return [event.get("message", "") for event in found]
