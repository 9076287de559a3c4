"""A cordoned node takes no new pod, not even the replacement of one that runs there."""

from __future__ import annotations

from ...._reasons import Common
from ...finding import Finding
from ..model import Node, Pod
from ..plugin import Filter, Inputs
from .taint_toleration import tolerates

_TAINT = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def load(_: Inputs) -> Filter:
    """Return the rule."""
    return Filter(lambda pod, node, _: judge(pod, node))


def judge(pod: Pod, node: Node) -> Finding | None:
    """Pass a node that is not cordoned, or a pod that tolerates it or skips the scheduler."""
    if not node.cordoned or pod.node or tolerates(pod.spec.get("tolerations") or (), _TAINT):
        return None
    return Finding(Common.VERBATIM(cause=f"{node.name} is cordoned", way_out="uncordon it"))
