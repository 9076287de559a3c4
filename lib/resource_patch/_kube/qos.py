"""A pod's quality-of-service class."""

from __future__ import annotations

from typing import Literal

from .objects import Obj, dig
from .pod_totals import all_containers, milli


def qos_class(pod: Obj) -> Literal["BestEffort", "Burstable", "Guaranteed"]:
    """Return the class of a pod whose missing requests were already copied from its limits."""
    holders = [pod["spec"]] if pod["spec"].get("resources") else all_containers(pod)
    pairs = [
        (
            milli(dig(holder, "resources", "requests", resource, default="0")),
            milli(dig(holder, "resources", "limits", resource, default="0")),
        )
        for holder in holders
        for resource in ("cpu", "memory")
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(0 < request == limit for request, limit in pairs) else "Burstable"
