"""A node's allocatable, less what its pods request, must cover the pod's requests and one pod."""

import functools
from collections.abc import Callable

from ...._reasons.scheduler import NodeFilter, SchedulingDoubt
from ...finding import Finding
from ...verdict import Shortfall
from ..model import Node, Pod
from ..node_usage import NodeUsage
from ..plugin import Filter, Inputs
from .dra import extended

NAME = "resources"


def load(inputs: Inputs) -> Filter:
    """Return the plugin."""
    device_class = functools.partial(extended.class_serving, inputs)
    return Filter(lambda pod, node, usage: filter_node(pod, node, usage, device_class))


def filter_node(
    pod: Pod, node: Node, usage: NodeUsage, device_class: Callable[[str], str | None]
) -> Finding | None:
    """Name what is short. Limits and real usage play no part."""
    short = [
        resource
        for resource, needed in _needs(pod).items()
        if needed + usage.count(resource, node) > node.allocatable.get(resource, 0)
    ]
    if not short:
        return None
    # Reached for waiting pods and implicit resource names; `dra.extended` handles other cases.
    if all("/" in name and not node.allocatable.get(name) and device_class(name) for name in short):
        reason = SchedulingDoubt.DEVICE_CLASS(resource=short[0], name=device_class(short[0]))
        return Finding(reason, doubt=True)
    if "pods" in short:
        return Finding(NodeFilter.POD_CAP(node=node.name, cap=node.allocatable.get("pods", 0)))
    reason = NodeFilter.RESOURCES(resources=" and ".join(short), node=node.name)
    return Finding(reason, resources=tuple(short))


def shortfalls(pod: Pod, node: Node, usage: NodeUsage) -> tuple[Shortfall, ...]:
    """Return the amounts behind `filter_node`."""
    found: list[Shortfall] = []
    for resource, needed in _needs(pod).items():
        allocatable = node.allocatable.get(resource, 0)
        free = max(allocatable - usage.count(resource, node), 0)
        if needed > free:
            found.append(Shortfall.of(resource, needed, free, allocatable))
    return tuple(found)


def places(pod: Pod, node: Node, usage: NodeUsage) -> int:
    """Return how many such pods the node has room for."""
    return min(
        max(node.allocatable.get(resource, 0) - usage.count(resource, node), 0) // needed
        for resource, needed in _needs(pod).items()
    )


def _needs(pod: Pod) -> dict[str, int]:
    return {**pod.requests, "pods": 1}
