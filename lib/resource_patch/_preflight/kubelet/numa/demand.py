"""What the kubelet would align for a pod."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ...._kube.objects import resources_of
from ...._kube.pod_totals import counted, is_sidecar, milli
from ...._kube.qos import qos_class

if TYPE_CHECKING:
    from ...._kube import types as k8s


class Demand(NamedTuple):
    """What the kubelet aligns together: one container, or the whole pod under the scope `pod`."""

    name: str
    """The container's name, or an empty string for the pod."""
    amounts: tuple[tuple[str, int], ...]
    ends: bool = False
    """Whether it is an init container, whose share the next containers can use again."""


def containers_of(pod: k8s.Pod) -> list[Demand]:
    """Return the containers that ask for something a kubelet may pin, in its order."""
    spec = pod["spec"]
    # The CPU and memory managers pass over a pod that has pod-level resources.
    guaranteed = qos_class(pod) == "Guaranteed" and not spec.get("resources")
    demands: list[Demand] = []
    for field in ("initContainers", "containers"):
        for container in spec.get(field, ()):
            texts = resources_of(container, "requests")
            amounts = counted({resource: milli(text) for resource, text in texts.items()})
            pinned = sorted(item for item in amounts.items() if _is_pinned(*item, guaranteed))
            ends = field == "initContainers" and not is_sidecar(container)
            if pinned:
                demands.append(Demand(container["name"], tuple(pinned), ends))
    return demands


def demands_of(pod: k8s.Pod, scope: str, resources: tuple[str, ...]) -> tuple[Demand, ...]:
    """Return what is aligned on a node that has this scope and pins these resources."""
    demands = [
        demand._replace(amounts=amounts)
        for demand in containers_of(pod)
        if (amounts := tuple(item for item in demand.amounts if item[0] in resources))
    ]
    if scope == "container" or not demands:
        return tuple(demands)
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for demand in demands:
        for resource, amount in demand.amounts:
            now = running.get(resource, 0) + amount
            peak[resource] = max(peak.get(resource, 0), now)
            if not demand.ends:
                running[resource] = now
    return (Demand("", tuple(sorted(peak.items()))),)


def _is_pinned(resource: str, amount: int, guaranteed: bool) -> bool:
    if resource == "cpu":
        return guaranteed and amount % 1000 == 0
    if resource == "memory" or resource.startswith("hugepages-"):
        return guaranteed
    return "/" in resource
