"""A pod's quality-of-service class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from .objects import SIDES, resources_of
from .pod_totals import all_containers, milli

if TYPE_CHECKING:
    from . import types as k8s


def qos_class(pod: k8s.Pod | k8s.PodTemplate) -> Literal["BestEffort", "Burstable", "Guaranteed"]:
    """Return the class of a pod whose missing requests were already copied from its limits."""
    holders = [pod["spec"]] if pod["spec"].get("resources") else all_containers(pod)
    pairs = [
        [milli(resources_of(holder, side).get(resource, "0")) for side in SIDES]
        for holder in holders
        for resource in ("cpu", "memory")
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(0 < request == limit for request, limit in pairs) else "Burstable"
