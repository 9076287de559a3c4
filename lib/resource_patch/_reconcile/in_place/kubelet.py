"""Read a kubelet's answer to a resize from the pod's status."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..._kube.objects import Slot, amounts_in_force, amounts_of, condition, name_of
from ..._kube.units import same_amount
from ..._quantity import Quantity
from ..._reasons import Reason
from ..._reasons.in_place import Resizing

if TYPE_CHECKING:
    from ..._kube import types as k8s

RESIZABLE = ("cpu", "memory")


class Severity(enum.IntEnum):
    """Why a resize has not finished, from the mildest to the gravest."""

    SETTLING = enum.auto()
    """The controller needs a moment, or another unit was quicker."""
    IN_PROGRESS = enum.auto()
    BUSY = enum.auto()
    """A rollout, or somebody else's partition, comes first."""
    DEFERRED = enum.auto()
    ERROR = enum.auto()
    REJECTED = enum.auto()
    """The API server refused, after its dry run had not."""
    INFEASIBLE = enum.auto()


class Stall(NamedTuple):
    """Where a resize stands."""

    severity: Severity
    reason: Reason

    @property
    def cause(self) -> str:  # TRANSITIONAL
        return str(self.reason)


def gravest_answer(pods: Iterable[k8s.Pod]) -> Stall | None:
    """Return the answer that matters most, or None once every pod has what its spec says."""
    return max(filter(None, map(_answer, pods)), key=lambda stall: stall.severity, default=None)


def would_restart(pod: k8s.Pod, goal: Mapping[Slot, Quantity]) -> bool:
    """Report whether the kubelet would restart a container of the pod to give it these amounts."""
    restarting = {
        (container["name"], policy["resourceName"])
        for container in pod["spec"]["containers"]
        for policy in container.get("resizePolicy", ())
        if policy["restartPolicy"] == "RestartContainer"
    }
    now = amounts_of(pod)
    return any(
        (slot.container, slot.resource) in restarting
        and not same_amount(slot.resource, amount, now.get(slot))
        for slot, amount in goal.items()
    )


def _answer(pod: k8s.Pod) -> Stall | None:
    name = name_of(pod)
    pending = _current(pod, "PodResizePending")
    running = _current(pod, "PodResizeInProgress")
    if pending and pending.get("reason") == "Infeasible":
        return Stall(Severity.INFEASIBLE, Resizing.INFEASIBLE(pod=name, detail=_detail(pending)))
    if pending:
        return Stall(Severity.DEFERRED, Resizing.DEFERRED(pod=name, detail=_detail(pending)))
    if running and running.get("reason") == "Error":
        return Stall(Severity.ERROR, Resizing.ERROR(pod=name, detail=_detail(running)))
    in_force = amounts_in_force(pod)
    # Just after a patch there is no condition yet, so their absence alone proves nothing.
    if (
        condition(pod, "PodResizePending")
        or running
        or not all(same_amount(s.resource, a, in_force.get(s)) for s, a in amounts_of(pod).items())
    ):
        return Stall(Severity.IN_PROGRESS, Resizing.IN_PROGRESS(pod=name))
    return None


def _current(pod: k8s.Pod, kind: str) -> k8s.Condition | None:
    """Return a condition, unless it is about an earlier spec. Before 1.34 they do not say."""
    found = condition(pod, kind)
    if found is None or found.get("status") != "True":
        return None
    generation = pod["metadata"].get("generation", 0)
    return found if (found.get("observedGeneration") or generation) >= generation else None


def _detail(found: k8s.Condition) -> str:
    return f": {message}" if (message := found.get("message")) else ""
