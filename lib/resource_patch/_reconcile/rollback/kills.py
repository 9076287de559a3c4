"""Decide whether a lowered limit keeps a workload from running. Only hooks do: `charm` runs on."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..._kube.amounts import amounts_of
from ..._kube.objects import Slot, name_of
from ..._kube.units import same_amount
from ..._quantity import Quantity
from ..._statefulset import health
from ..._statefulset.snapshot import Snapshot
from . import KILL_WINDOW
from .record import Amount, Change, Failure
from .rule import describe

if TYPE_CHECKING:
    from ..._kube import types as k8s

KILLS = 3
"""How many OOM kills or evictions make a loop."""


def key(pod: k8s.Pod, container: str) -> str:
    """Return a container's key in `Change.restarts`."""
    return f"{pod['metadata']['uid']}/{container}"


def being_killed(pod: k8s.Pod) -> list[str]:
    """Return the containers of a pod that have been OOM-killed lately."""
    kills = health.oom_kills(pod).items()
    return [name for name, each in kills if time.time() - each.last < KILL_WINDOW]


def has_hurt(live: Snapshot, change: Change) -> bool:
    """Report whether a container has been OOM-killed at a limit that the change lowered."""
    return any(_kills(live, change))


def oom_loop(live: Snapshot, change: Change) -> Failure | None:
    """Return the failure of a container whose third OOM kill came soon after the change."""
    for pod, limit, kills in _kills(live, change):
        # Only the last kill has a time. The kubelet's back-off says how much earlier the third was.
        since_third = sum(min(10 * 2**n, 300) for n in range(1, min(kills.times, 20) - KILLS + 1))
        if kills.times >= KILLS and kills.last - since_third <= change.since + KILL_WINDOW:
            detail = f"container {limit.container} was OOM-killed {kills.times} times"
            return _failure("OOM_KILLED", limit, pod, detail)
    return None


def eviction_loop(change: Change, pod: k8s.Pod, times: Iterable[float]) -> Failure | None:
    """Return the failure of a unit that was evicted three times soon after the change."""
    limit = next(_lowered(change, pod, "ephemeral-storage"), None)
    count = sum(0 <= each - int(change.since) <= KILL_WINDOW for each in times)
    if limit is None or count < KILLS:
        return None
    return _failure("EVICTED", limit, pod, f"it was evicted {count} times for that limit")


def _kills(live: Snapshot, change: Change) -> Iterator[tuple[k8s.Pod, Amount, health.Kills]]:
    for pod in live.pods:
        for limit in _lowered(change, pod, "memory"):
            kills = health.oom_kills(pod).get(limit.container)
            if kills and limit.container not in change.failing:
                times = kills.times - change.restarts.get(key(pod, limit.container), 0)
                if times > 0:
                    yield pod, limit, kills._replace(times=times)


def _lowered(change: Change, pod: k8s.Pod, resource: str) -> Iterator[Amount]:
    """Yield the limits that the change lowered or first set, and that this pod has."""
    for each in change.amounts if name_of(pod) in change.pods else ():
        if (each.side, each.resource) == ("limits", resource) and not each.is_raised:
            actual = amounts_of(pod).get(Slot(each.container, "limits", resource))
            if same_amount(resource, actual, Quantity(each.amount)):
                yield each


def _failure(kind: str, limit: Amount, pod: k8s.Pod, detail: str) -> Failure:
    return Failure(kind, describe(limit), limit.option, name_of(pod), detail, time.time())
