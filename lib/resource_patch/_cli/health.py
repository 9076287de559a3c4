"""Which units are stranded, and why."""

from __future__ import annotations

import collections
import contextlib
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
"""The same, once we have seen a pod of it fail or go."""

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
    histories: dict[int, _History] = collections.defaultdict(_History)
    while True:
        live = app.live()
        units = [histories[unit.ordinal].add(unit, live) for unit in units_of(live)]
        unclear = [histories[u.ordinal] for u in units if u.state not in _CLEAR]
        unclear = [history for history in unclear if not history.is_loop]
        patience = LOOP_WATCH_TIME if any(h.is_suspect for h in unclear) else WATCH_TIME
        if (live.newest_revision and not unclear) or time.monotonic() - started > patience:
            return [_judged(app, unit) for unit in units]
        app.pause()


class _History:
    """The pods of one unit that have not run.

    The controller replaces a pod that its kubelet rejects at once, so that shows only over time.
    One failure is no loop: it may be an eviction.
    """

    def __init__(self) -> None:
        self._seen: dict[str, Unit] = {}

    def add(self, unit: Unit, live: Snapshot) -> Unit:
        """Note one look at the unit, and return the unit as all looks together show it."""
        if unit.state in _CLEAR:
            self._seen.clear()
        elif unit.pod and (unit.state == "rejected" or not live.is_behind(unit.pod)):
            uid = unit.pod["metadata"]["uid"]
            if self._seen.get(uid, unit).state != "rejected" or unit.state == "rejected":
                self._seen[uid] = unit
        if not self.is_loop:
            return unit
        last = (self._failures or list(self._seen.values()))[-1]
        return last if self._failures else last._replace(state="rejected", reason="")

    @property
    def is_loop(self) -> bool:
        return len(self._failures) > 1 or len(self._seen) > 2

    @property
    def is_suspect(self) -> bool:
        return bool(self._failures) or len(self._seen) > 1

    @property
    def _failures(self) -> list[Unit]:
        return [unit for unit in self._seen.values() if unit.state == "rejected"]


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


def _judged(app: StatefulSetClient, unit: Unit) -> Unit:
    """Give a unit that has stayed between states its reason, which only events hold."""
    name = f"{app.name}-{unit.ordinal}"
    if unit.state == "missing":
        uid = app.live().statefulset["metadata"]["uid"]
        prefix = f"create Pod {name} in StatefulSet {app.name} failed error: "
        for message in _warnings(app, f"involvedObject.uid={uid},reason=FailedCreate"):
            if prefix.lower() in message.lower():
                reason = message[message.lower().index(prefix.lower()) + len(prefix) :]
                reason = reason.removeprefix(f'pods "{name}" is forbidden: ')
                return unit._replace(state="refused", reason=reason)
    if unit.state == "rejected" and not unit.reason:
        messages = _warnings(app, f"involvedObject.name={name},source=kubelet")
        return unit._replace(reason=next(iter(messages), "its pod is replaced again and again"))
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
        events = _warnings(app, f"involvedObject.uid={unit.pod['metadata']['uid']},source=kubelet")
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
