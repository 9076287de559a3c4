"""What a whole pod requests, summed as Kubernetes sums it. Amounts are in thousandths."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .._quantity import Quantity
from .objects import Side, condition, resources_of

if TYPE_CHECKING:
    from . import types as k8s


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


def is_sidecar(init_container: k8s.Container) -> bool:
    """Report whether an init container keeps running beside the others."""
    return init_container.get("restartPolicy") == "Always"


def all_containers(pod: k8s.Pod | k8s.PodTemplate) -> list[k8s.Container]:
    """Return the containers of a pod or a template, then its init containers."""
    return [*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ())]


def pod_total(pod: k8s.Pod, side: Side = "requests", *, overhead: bool = True) -> dict[str, int]:
    """Return a pod's requests or limits; a resize under way counts at its larger size."""
    spec = pod["spec"]
    status = pod.get("status") or {}
    total: dict[str, int] = {}
    for container in spec["containers"]:
        _add(total, _amounts(pod, container, status.get("containerStatuses"), side))

    if init_containers := spec.get("initContainers"):
        sidecars: dict[str, int] = {}
        peak: dict[str, int] = {}
        for container in init_containers:
            amounts = _amounts(pod, container, status.get("initContainerStatuses"), side)
            if is_sidecar(container):
                _add(total, amounts)
                _add(sidecars, amounts)
            else:
                for resource, text in amounts.items():
                    while_it_runs = milli(text) + sidecars.get(resource, 0)
                    peak[resource] = max(peak.get(resource, 0), while_it_runs)
        for resource, amount in peak.items():
            total[resource] = max(total.get(resource, 0), amount)

    if "resources" in spec:
        wanted = resources_of(spec, side)
        amounts = _during_resize(pod, wanted, status, side)
        total.update({key: milli(amounts.get(key, text)) for key, text in wanted.items()})
    if overhead and "overhead" in spec:
        for resource, text in spec["overhead"].items():
            if side == "requests" or total.get(resource):
                total[resource] = total.get(resource, 0) + milli(text)
    return total


def as_granted(pod: k8s.Pod) -> k8s.Pod:
    """Return a pod without the amounts that it has asked for and the kubelet has not admitted."""
    return {**pod, "status": {**pod.get("status", {}), "resize": "Infeasible"}}


def _add(total: dict[str, int], amounts: Mapping[str, str]) -> None:
    for resource, text in amounts.items():
        total[resource] = total.get(resource, 0) + milli(text)


def _amounts(
    pod: k8s.Pod, container: k8s.Container, statuses: list[k8s.ContainerStatus] | None, side: Side
) -> Mapping[str, str]:
    wanted = resources_of(container, side)
    for status in statuses or ():
        if status["name"] == container["name"]:
            return _during_resize(pod, wanted, status, side)
    return wanted


def _during_resize(
    pod: k8s.Pod, wanted: k8s.ResourceList, status: k8s.ContainerStatus | k8s.PodStatus, side: Side
) -> Mapping[str, str]:
    if (reported := status.get("resources")) is None:
        return wanted
    in_force: k8s.ResourceList = reported.get(side) or {}
    allocated = (side == "requests" and status.get("allocatedResources")) or in_force
    if wanted == in_force == allocated:
        return wanted
    larger: dict[str, str] = {}
    for amounts in (in_force, allocated, {} if _is_infeasible(pod) else wanted):
        for resource, text in amounts.items():
            larger[resource] = max(text, larger.get(resource, text), key=milli)
    return larger


def _is_infeasible(pod: k8s.Pod) -> bool:
    pending = condition(pod, "PodResizePending") or {}
    return "Infeasible" in (pending.get("reason"), pod.get("status", {}).get("resize"))
