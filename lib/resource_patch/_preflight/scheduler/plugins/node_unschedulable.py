"""A cordoned node takes no new pod, not even the replacement of one that runs there."""

from __future__ import annotations

from ..model import Node, Pod
from ..plugin import Filter, Inputs, Miss
from .taint_toleration import tolerates

_TAINT = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def load(_: Inputs) -> Filter:
    """Return the rule."""
    return Filter(lambda pod, node, _: judge(pod, node))


def judge(pod: Pod, node: Node) -> Miss | None:
    """Pass a node that is not cordoned, or a pod that tolerates it or skips the scheduler."""
    if not node.cordoned or pod.node or tolerates(pod.spec.get("tolerations") or (), _TAINT):
        return None
    return Miss(f"{node.name} is cordoned", "uncordon it")
