"""What a whole pod requests, summed as Kubernetes sums it. Amounts are in thousandths."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from .._quantity import Quantity
from .objects import Obj, Side, condition, dig

_NOTHING: Obj = {}


@functools.lru_cache(maxsize=4096)
def milli(text: str) -> int:
    """Read a quantity; a cluster's pods share few spellings."""
    return Quantity(str(text)).ceil_milli()


def counted(thousandths: Mapping[str, int]) -> dict[str, int]:
    """Convert to the scheduler's units: cpu in millicores, the rest whole and rounded up."""
    return {
        resource: amount if resource == "cpu" else -(-amount // 1000)
        for resource, amount in thousandths.items()
        if amount
    }


def is_sidecar(init_container: Obj) -> bool:
    """Report whether an init container keeps running beside the others."""
    return init_container.get("restartPolicy") == "Always"


def all_containers(pod: Obj) -> list[Obj]:
    """Return the containers of a pod or a template, then its init containers."""
    return [*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ())]


def pod_total(pod: Obj, side: Side = "requests", *, overhead: bool = True) -> dict[str, int]:
    """Return a pod's requests or limits; a resize under way counts at its larger size."""
    spec = pod["spec"]
    status = pod.get("status") or _NOTHING
    total: dict[str, int] = {}
    for container in spec["containers"]:
        _add(total, _amounts(pod, container, status.get("containerStatuses"), side))

    if init_containers := spec.get("initContainers"):
        sidecars: dict[str, int] = {}
        peak: dict[str, int] = {}
        for container in init_containers:
            if is_sidecar(container):
                amounts = _amounts(pod, container, status.get("initContainerStatuses"), side)
                _add(total, amounts)
                _add(sidecars, amounts)
            else:
                for resource, text in _amounts(pod, container, None, side).items():
                    while_it_runs = milli(text) + sidecars.get(resource, 0)
                    peak[resource] = max(peak.get(resource, 0), while_it_runs)
        for resource, amount in peak.items():
            total[resource] = max(total.get(resource, 0), amount)

    if "resources" in spec:
        for resource, text in dig(spec, "resources", side, default=_NOTHING).items():
            total[resource] = milli(text)
    if overhead and "overhead" in spec:
        for resource, text in dig(spec, "overhead", default=_NOTHING).items():
            if side == "requests" or total.get(resource):
                total[resource] = total.get(resource, 0) + milli(text)
    return total


def as_granted(pod: Obj) -> Obj:
    """Return a pod without the amounts that it has asked for and the kubelet has not admitted."""
    return {**pod, "status": {**dig(pod, "status", default=_NOTHING), "resize": "Infeasible"}}


def _add(total: dict[str, int], amounts: Mapping[str, str]) -> None:
    for resource, text in amounts.items():
        total[resource] = total.get(resource, 0) + milli(text)


def _amounts(pod: Obj, container: Obj, statuses: list[Obj] | None, side: Side) -> Mapping[str, str]:
    wanted = (container.get("resources") or _NOTHING).get(side) or _NOTHING
    for status in statuses or ():
        if status["name"] != container["name"] or status.get("resources") is None:
            continue
        in_force = status["resources"].get(side) or _NOTHING
        allocated = (side == "requests" and status.get("allocatedResources")) or in_force
        if wanted == in_force == allocated:
            break
        larger: dict[str, str] = {}
        for amounts in (in_force, allocated, _NOTHING if _is_infeasible(pod) else wanted):
            for resource, text in amounts.items():
                larger[resource] = max(text, larger.get(resource, text), key=milli)
        return larger
    return wanted


def _is_infeasible(pod: Obj) -> bool:
    pending = condition(pod, "PodResizePending") or _NOTHING
    return "Infeasible" in (pending.get("reason"), dig(pod, "status", "resize"))
