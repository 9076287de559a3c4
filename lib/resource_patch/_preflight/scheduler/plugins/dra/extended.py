"""Extended resources that a DeviceClass serves on nodes where no device plugin does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ....._errors import Forbidden
from ....._kube import kinds
from ....._kube.objects import name_of
from ....._kube.resources import is_extended
from ...model import Node, Pod
from ...plugin import Inputs, first_served

if TYPE_CHECKING:
    from . import types

Amounts = tuple[tuple[str, int], ...]

IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
"""Every class serves the resource that is named with this and the name of the class."""
_UNCOUNTED = 2**70
"""Used as a node's allocatable amount of such a resource, so that only its devices limit it."""


def classes_by_resource(classes: Iterable[types.DeviceClass]) -> dict[str, str]:
    """Name the class that serves each resource: the newest, and of those the first by name."""
    ordered = sorted(classes, key=name_of, reverse=True)
    ordered.sort(key=lambda each: each["metadata"].get("creationTimestamp", ""))
    names = ((each["spec"].get("extendedResourceName"), name_of(each)) for each in ordered)
    return {resource: name for resource, name in names if resource}


def device_classes(inputs: Inputs) -> list[types.DeviceClass] | None:
    """Return the DeviceClasses, or None if the cluster does not serve them."""

    def read() -> list[types.DeviceClass] | None:
        classes = first_served(inputs.api, kinds.DEVICE_CLASS)
        return None if classes is None else list(classes)

    return inputs.once("DeviceClasses", read)


def class_serving(inputs: Inputs, resource: str) -> str | None:
    """Name the class from whose devices the scheduler would serve a resource."""

    def read() -> dict[str, str]:
        try:
            classes = device_classes(inputs) or []
        except Forbidden:
            return {}  # Then only device plugins count.
        implicit = {IMPLICIT_PREFIX + name: name for name in map(name_of, classes)}
        return implicit | classes_by_resource(classes)

    return inputs.once("DeviceClasses by resource", read).get(resource)


def served(inputs: Inputs) -> list[str]:
    """Return the extended resources of our new pods that a class serves."""
    wanted = filter(is_extended, inputs.new[0].requests)
    return [resource for resource in wanted if class_serving(inputs, resource)]


def offered(inputs: Inputs, node: Node) -> Node:
    """Return a node as NodeResourcesFit sees it, which leaves these resources to this plugin."""
    left = dict.fromkeys(served(inputs), _UNCOUNTED)
    return node._replace(allocatable={**left, **node.allocatable}) if left else node


def amounts_on(pod: Pod, node: Node) -> Amounts:
    """Return what a pod would get through a class on this node."""
    return tuple(
        item for item in pod.requests.items() if node.allocatable.get(item[0]) == _UNCOUNTED
    )


def needs_claim(pod: Pod, nodes: Iterable[Node]) -> bool:
    """Report whether a pod has a claim, or would be given one on any of these nodes."""
    return bool(pod.spec.get("resourceClaims")) or any(amounts_on(pod, node) for node in nodes)


def claim_for(amounts: Iterable[tuple[str, int]], classes: Mapping[str, str]) -> types.ClaimSpec:
    """Return the claim that the scheduler makes for those amounts that a class serves."""
    requests: list[types.Request] = [
        {"name": resource, "exactly": {"deviceClassName": classes[resource], "count": count}}
        for resource, count in amounts
        if resource in classes
    ]
    return {"devices": {"requests": requests}}
