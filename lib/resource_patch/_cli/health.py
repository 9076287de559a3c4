"""Which units are stranded or hurt by their size, and why."""

from __future__ import annotations

import collections
import contextlib
import functools
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from .._errors import Forbidden
from .._kube.client import Api, path
from .._kube.objects import (
    Json,
    Slot,
    condition,
    container_statuses,
    is_finished,
    is_ready,
    is_terminating,
    is_unschedulable,
    is_unscheduled,
    name_of,
    runs_hooks,
)
from .._kube.units import legible
from .._quantity import Quantity
from .._reconcile.checks import change_of
from .._reconcile.status import scheduler_message
from .._statefulset import health
from .._statefulset.client import POLL_PAUSE, StatefulSetClient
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


class Harm(NamedTuple):
    """The OOM kills of one container, or the evictions of a unit's pods over their limit."""

    container: str | None
    """None for evictions."""
    limits: dict[Slot, Quantity]
    """The limits that are too low. Without one, it is the node that ran out of memory."""
    times: int
    is_loop: bool

    def __str__(self) -> str:
        times = "once" if self.times == 1 else f"{self.times} times"
        what = f"{self.container} OOM-killed" if self.container else "evicted"
        limits = (f"{s.resource} {legible(s.resource, a)}" for s, a in self.limits.items())
        where = f"at {' and '.join(limits)}" if self.limits else "with no limit of its own"
        return f"{what} {times} {where}{'' if self.is_loop else ', not in a loop'}"

    def as_dict(self) -> Json:
        """Return the harm as JSON values."""
        limit = next(map(str, self.limits.values()), None)
        return {"times": self.times, "limit": limit, "loop": self.is_loop}


class Unit(NamedTuple):
    """How one unit stands."""

    ordinal: int
    state: State
    pod: k8s.Pod | None = None
    reason: str = ""
    harms: Sequence[Harm] = ()

    @property
    def is_stranded(self) -> bool:
        """Whether its pod cannot be created, has no node, or is rejected or cannot start there."""
        return self.state in get_args(Stranded)

    @property
    def is_up(self) -> bool:
        """Whether its pod has started."""
        return self.state in ("running", "not ready")

    @property
    def loops(self) -> list[Harm]:
        """The harms that keep happening."""
        return [harm for harm in self.harms if harm.is_loop]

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
        harms = {harm.container: harm.as_dict() for harm in self.harms}
        return {
            "unit": f"{application}/{self.ordinal}",
            "state": self.state,
            "stranded": self.is_stranded,
            "node": self.node,
            "reason": self.reason or None,
            "evictions": harms.pop(None, None),
            "oom_kills": harms,
        }


def examine(app: StatefulSetClient) -> list[Unit]:
    """Return one application's units; `app.live()` then gives what they were read from."""

    def read(is_first: bool) -> list[Snapshot]:
        if not is_first:
            app.forget()
        return [app.live()]

    return examine_all(app.api, app.namespace, read)[0][1]


def examine_all(
    api: Api, namespace: str, read: Callable[[bool], list[Snapshot]]
) -> list[tuple[Snapshot, list[Unit]]]:
    """Return every unit, having watched for a moment those that one look cannot judge."""
    started = time.monotonic()
    # The controller replaces a pod that its kubelet rejects at once, so that shows only over time.
    pods_seen: dict[tuple[str, int], set[str]] = collections.defaultdict(set)
    found = read(True)
    while True:
        counts: list[int] = []
        for live in found:
            counts += [] if live.newest_revision else [0]
            for unit in units_of(live):
                seen = pods_seen[name_of(live.statefulset), unit.ordinal]
                if unit.state == "rejected" or (unit.pod and not live.is_behind(unit.pod)):
                    seen.add(unit.uid)
                counts += [] if unit.state in _CLEAR else [len(seen)]
        patience = LOOP_WATCH_TIME if _LOOP - 1 in counts else WATCH_TIME
        if min(counts, default=_LOOP) >= _LOOP or time.monotonic() - started > patience:
            break
        time.sleep(POLL_PAUSE)
        found = read(False)
    judge = _Judge(api, namespace, {key for key, seen in pods_seen.items() if len(seen) >= _LOOP})
    return [(live, [judge.complete(live, unit) for unit in units_of(live)]) for live in found]


def units_of(live: Snapshot) -> list[Unit]:
    """Return every unit as one look shows it."""
    name = name_of(live.statefulset)
    ordinals = change_of(live, live.template, {}).ordinals
    failing = {name_of(pod): reason for pod, reason in live.failing_pods}
    units = [_of_pod(ordinal, live.pod(f"{name}-{ordinal}")) for ordinal in ordinals]
    return [u._replace(reason=u.reason or failing.get(f"{name}-{u.ordinal}", "")) for u in units]


def has_too_many_units(live: Snapshot, units: Sequence[Unit]) -> bool:
    """Report whether some units lack room at a size that has run, and at which others still do."""
    stranded = {unit.state for unit in units if unit.is_stranded}
    has_run = live.statefulset["status"].get("currentRevision") == live.newest_revision
    is_shared = any(unit.is_up and unit.pod and not live.is_behind(unit.pod) for unit in units)
    return bool(stranded) and stranded <= {"pending", "refused"} and has_run and is_shared


def _of_pod(ordinal: int, pod: k8s.Pod | None) -> Unit:
    if pod is None:
        return Unit(ordinal, "missing")
    status = pod["status"]
    # A pod that is evicted or stopped fails too, but only after its containers have started.
    if status.get("phase") == "Failed" and not container_statuses(pod) and "reason" in status:
        reason = ": ".join(filter(None, (status["reason"], status.get("message"))))
        return Unit(ordinal, "rejected", pod, reason)
    if is_terminating(pod) or is_finished(pod):
        return Unit(ordinal, "stopping", pod)
    if is_unscheduled(pod) and (node := status.get("nominatedNodeName")):
        return Unit(ordinal, "starting", pod, f"the scheduler is making room on {node}")
    if is_unschedulable(pod):
        return Unit(ordinal, "pending", pod, scheduler_message(pod))
    if status.get("phase") != "Running":
        return Unit(ordinal, "starting", pod)
    return Unit(ordinal, "running" if is_ready(pod) else "not ready", pod)


class _Judge:
    """Adds what only a model's Events tell. They are read once."""

    def __init__(self, api: Api, namespace: str, replaced: set[tuple[str, int]]) -> None:
        self._api = api
        self._namespace = namespace
        self._replaced = replaced

    def complete(self, live: Snapshot, unit: Unit) -> Unit:
        application = name_of(live.statefulset)
        name = f"{application}-{unit.ordinal}"
        unit = unit._replace(harms=list(_harms(live, name, self._warnings[name])))
        is_replaced = (application, unit.ordinal) in self._replaced
        if is_replaced and unit.state not in (*_CLEAR, "rejected") and not unit.loops:
            messages = (event.get("message", "") for event in self._from_kubelet(name))
            reason = next(messages, "its pod is replaced again and again")
            return unit._replace(state="rejected", reason=reason)
        if unit.pod:
            return self._with_pod(live, unit, unit.pod)
        prefix = f'create Pod {name} in .*? failed error: (pods "{name}" is forbidden: )?'
        for event in self._warnings[application]:
            is_ours = event["involvedObject"].get("uid") == live.statefulset["metadata"]["uid"]
            if is_ours and (match := re.match(prefix, event.get("message", ""), re.IGNORECASE)):
                return unit._replace(state="refused", reason=match.string[match.end() :])
        return unit

    def _with_pod(self, live: Snapshot, unit: Unit, pod: k8s.Pod) -> Unit:
        if unit.state == "starting" and is_unscheduled(pod):
            scheduler = pod["spec"].get("schedulerName")
            if scheduler != "default-scheduler":
                reason = f"scheduler {scheduler} has not answered"
                return unit._replace(state="pending", reason=reason)
        # A pod that names its node goes round the scheduler, so no condition says that it is stuck.
        node = live.template["spec"].get("nodeName")
        if unit.state == "starting" and node and node == unit.node:
            with contextlib.suppress(Forbidden):
                if self._api.find(path("v1", "nodes", node)) is None:
                    return unit._replace(state="pending", reason=f"node {node} does not exist")
        events = self._from_kubelet(name_of(pod))
        events = [event for event in events if event["involvedObject"].get("uid") == unit.uid]
        has_sandbox = (condition(pod, "PodReadyToStartContainers") or {}).get("status") == "True"
        if unit.state == "starting" and not has_sandbox:
            for event in (e for e in events if e.get("reason") == "FailedCreatePodSandBox"):
                return unit._replace(state="failing", reason=event.get("message", "no sandbox"))
        # No sizing or placement mends an image that cannot be pulled.
        failing = [each for each, reason in live.failing_pods if "Image" not in reason]
        if pod in failing and not runs_hooks(pod):
            messages = [event.get("message", "") for event in events[:1]]
            return unit._replace(state="failing", reason=": ".join([unit.reason, *messages]))
        return unit

    def _from_kubelet(self, name: str) -> list[k8s.Event]:
        return [
            e for e in self._warnings[name] if e.get("source", {}).get("component") == "kubelet"
        ]

    @functools.cached_property
    def _warnings(self) -> dict[str, list[k8s.Event]]:
        """By the name of the object that they are about, the newest first."""
        events: list[k8s.Event] = []
        with contextlib.suppress(Forbidden):
            where = path("v1", "events", namespace=self._namespace)
            events += self._api.items(where, {"fieldSelector": "type=Warning"})
        # Times are in whole seconds; within one, the later name is the later event.
        events.sort(key=lambda event: event.get("lastTimestamp") or "")
        by_name: dict[str, list[k8s.Event]] = collections.defaultdict(list)
        for event in reversed(events):
            by_name[event["involvedObject"].get("name", "")].append(event)
        return by_name


def _harms(live: Snapshot, name: str, events: Sequence[k8s.Event]) -> Iterator[Harm]:
    # Between two evictions there may be no pod.
    pod: Any = live.pod(name) or {**live.template, "metadata": {"name": name}, "status": {}}
    limits = {slot: a for slot, a in live.in_force(pod).items() if slot.side == "limits" and a}
    for container, kills in health.kills_at_present_size(pod).items():
        own = {slot: a for slot, a in limits.items() if slot == (container, "limits", "memory")}
        yield Harm(container, own, kills.times, kills.is_loop)
    if times := health.evictions_in(events, pod):
        own = {slot: a for slot, a in limits.items() if slot.resource == "ephemeral-storage"}
        yield Harm(None, own, len(times), health.is_eviction_loop(times))
