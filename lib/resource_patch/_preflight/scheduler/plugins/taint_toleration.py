"""A node's NoSchedule and NoExecute taints must each be tolerated."""

from __future__ import annotations

from collections.abc import Iterable

from ...._kube.objects import Obj
from ...._kube.selectors import compares
from ...._reasons import Common
from ...finding import Finding
from ..model import Node, Pod
from ..plugin import Filter, Inputs

_CONDITIONS = {
    "node.kubernetes.io/not-ready": "is NotReady",
    "node.kubernetes.io/unreachable": "is NotReady",
    "node.kubernetes.io/memory-pressure": "has MemoryPressure",
    "node.kubernetes.io/disk-pressure": "has DiskPressure",
    "node.kubernetes.io/pid-pressure": "has PIDPressure",
    "node.kubernetes.io/network-unavailable": "has NetworkUnavailable",
}
"""Taints that Kubernetes keeps for as long as a node is unwell, so that removing one is no cure."""


def load(_: Inputs) -> Filter:
    """Return the rule."""
    return Filter(lambda pod, node, _: judge(pod, node))


def judge(pod: Pod, node: Node) -> Finding | None:
    """Name the first taint in the way. For a pod that names its node, only the kubelet looks."""
    blocking = ("NoExecute",) if pod.node else ("NoSchedule", "NoExecute")
    for taint in node.taints:
        if taint["effect"] in blocking and not tolerates(pod.spec.get("tolerations") or (), taint):
            if taint["key"] in _CONDITIONS:
                return Finding(
                    Common.VERBATIM(
                        cause=f"{node.name} {_CONDITIONS[taint['key']]}", way_out="repair that node"
                    )
                )
            value = f"={taint['value']}" if taint.get("value") else ""
            cause = f"taint {taint['key']}{value}:{taint['effect']} on {node.name}"
            return Finding(Common.VERBATIM(cause=cause, way_out="tolerate or remove it"))
    return None


def tolerates(tolerations: Iterable[Obj], taint: Obj) -> bool:
    """Report whether any toleration covers a taint; an empty key or effect is a wildcard."""
    return any(
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and _covers_value(toleration, taint.get("value", ""))
        for toleration in tolerations
    )


def _covers_value(toleration: Obj, value: str) -> bool:
    operator = toleration.get("operator") or "Equal"
    if operator == "Equal":
        return toleration.get("value", "") == value
    return operator == "Exists" or compares(operator, value, toleration.get("value"))
