"""ResourceQuotas, net of the pods that are replaced; a dry run is charged on top of those."""

from __future__ import annotations

import calendar
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._errors import Unavailable
from ..._kube.objects import SIDES, Obj, Side, dig, is_finished, name_of
from ..._kube.pod_totals import milli, pod_total
from ..._kube.qos import qos_class
from ..._kube.selectors import Requirement
from ..._kube.units import for_people
from ..._reasons import Common
from ..finding import Finding

Swap = tuple[Obj | None, Obj]
"""A live pod, if there is one, and the pod that takes its place."""


class Overrun(NamedTuple):
    """One key of a quota that a pod would exceed. Amounts are in thousandths."""

    quota: str
    key: str
    pod: str
    needed: int
    left: int


def in_rollout(quota: Obj, swaps: Sequence[Swap]) -> Iterator[Overrun]:
    """Yield what the first pod to be refused would exceed, as they are replaced one at a time."""
    left = _left(quota, swaps)
    pending = list(swaps)
    while pending:
        old, new = pending.pop(0)
        _charge(left, usage(quota, old), -1)
        # The controller keeps trying to create a missing replica, which may get in first.
        for swap in [swap for swap in pending if old and swap[0] is None]:
            if not any(_over(quota, swap[1], usage(quota, swap[1]), left)):
                _charge(left, usage(quota, swap[1]), 1)
                pending.remove(swap)
        charge = usage(quota, new)
        if overruns := list(_over(quota, new, charge, left)):
            yield from overruns
            return
        _charge(left, charge, 1)


def in_resize(quota: Obj, swaps: Sequence[Swap]) -> Iterator[Overrun]:
    """Yield what the pods would exceed together. A resize is charged only what it adds."""
    growth: dict[str, int] = {}
    for old, new in swaps:
        before = usage(quota, old)
        for key, amount in usage(quota, new).items():
            growth[key] = growth.get(key, 0) + max(amount - before.get(key, 0), 0)
    if swaps:
        for overrun in _over(quota, swaps[0][1], growth, _left(quota, swaps)):
            yield overrun._replace(pod="the resize")


def usage(quota: Obj, pod: Obj | None) -> dict[str, int]:
    """Return what a pod is charged under each of a quota's keys."""
    if pod is None or not _in_scope(quota, pod):
        return {}
    charges = {"count/pods": 1000}
    if not is_finished(pod) and not _is_past_its_grace(pod):
        charges["pods"] = 1000
        for side in SIDES:
            for resource, amount in pod_total(pod, side).items():
                if side == "requests" or resource in ("cpu", "memory", "ephemeral-storage"):
                    charges[f"{side}.{resource}"] = amount
                if side == "requests" and "/" not in resource:
                    charges[resource] = amount
    return {key: charges[key] for key in dig(quota, "spec", "hard", default={}) if charges.get(key)}


def describe(overrun: Overrun) -> Finding:
    """Name the quota, its key and the amounts."""
    source = f"ResourceQuota {overrun.quota}"
    if overrun.key in ("pods", "count/pods"):
        return Finding(
            Common.VERBATIM(
                cause=f"{source} allows no more pods ({overrun.key})", way_out="raise the quota"
            )
        )
    side: Side = "limits" if overrun.key.startswith("limits.") else "requests"
    resource = overrun.key.removeprefix(f"{side}.")
    needed, left = (
        for_people(resource, amount if resource == "cpu" else amount // 1000)
        for amount in (overrun.needed, max(overrun.left, 0))
    )
    cause = f"{overrun.pod} needs {needed} of {overrun.key}, and {source} has {left} left"
    return Finding(
        Common.VERBATIM(cause=cause, way_out="raise the quota"),
        False,
        (resource,),
        side,
        f"exceeds {source}",
    )


def _left(quota: Obj, swaps: Iterable[Swap]) -> dict[str, int]:
    hard = dig(quota, "spec", "hard", default={})
    used = dig(quota, "status", "used", default={})
    if any(key not in used for _, new in swaps for key in usage(quota, new)):
        raise Unavailable(f"ResourceQuota {name_of(quota)} has not been counted yet")
    return {key: milli(text) - milli(used.get(key, "0")) for key, text in hard.items()}


def _charge(left: dict[str, int], charges: Mapping[str, int], sign: int) -> None:
    for key, amount in charges.items():
        left[key] -= sign * amount


def _over(
    quota: Obj, pod: Obj, charges: Mapping[str, int], left: Mapping[str, int]
) -> Iterator[Overrun]:
    for key, amount in charges.items():
        if amount > max(left[key], 0):
            yield Overrun(name_of(quota), key, name_of(pod), amount, left[key])


def _is_past_its_grace(pod: Obj) -> bool:
    deleted = dig(pod, "metadata", "deletionTimestamp")
    if deleted is None:
        return False
    grace = dig(pod, "metadata", "deletionGracePeriodSeconds", default=0)
    return calendar.timegm(time.strptime(deleted, "%Y-%m-%dT%H:%M:%SZ")) + grace < time.time()


def _in_scope(quota: Obj, pod: Obj) -> bool:
    scopes = [
        *(
            {"scopeName": name, "operator": "Exists"}
            for name in dig(quota, "spec", "scopes", default=())
        ),
        *dig(quota, "spec", "scopeSelector", "matchExpressions", default=()),
    ]
    return all(_meets(scope, pod) for scope in scopes)


def _meets(scope: Obj, pod: Obj) -> bool:
    spec, name = pod["spec"], scope["scopeName"]
    if name == "PriorityClass":
        labels = {name: spec["priorityClassName"]} if spec.get("priorityClassName") else {}
        return Requirement.of({**scope, "key": name}).holds(labels)
    if name in ("Terminating", "NotTerminating"):
        return (spec.get("activeDeadlineSeconds") is not None) == (name == "Terminating")
    if name in ("BestEffort", "NotBestEffort"):
        return (qos_class(pod) == "BestEffort") == (name == "BestEffort")
    return name == "CrossNamespacePodAffinity" and any(
        term.get("namespaces") or term.get("namespaceSelector") is not None
        for term in _affinity_terms(spec)
    )


def _affinity_terms(spec: Obj) -> Iterator[Obj]:
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = dig(spec, "affinity", kind, default={})
        yield from rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        for weighted in rules.get("preferredDuringSchedulingIgnoredDuringExecution") or ():
            yield weighted["podAffinityTerm"]
