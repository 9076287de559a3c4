"""A node must have every label of the pod's nodeSelector."""

from __future__ import annotations

from ...._kube.objects import dig
from ...._reasons import Common
from ...finding import Finding
from ..model import Node, Pod
from ..plugin import Filter, Inputs


def load(_: Inputs) -> Filter:
    """Return the rule."""
    return Filter(lambda pod, node, _: judge(pod, node))


def judge(pod: Pod, node: Node) -> Finding | None:
    """Name the labels that the node lacks."""
    wanted = dig(pod.spec, "nodeSelector", default={})
    lacking = [f"{key}={value}" for key, value in wanted.items() if node.labels.get(key) != value]
    if not lacking:
        return None
    cause = f"nodeSelector {', '.join(lacking)} does not match {node.name}"
    return Finding(Common.VERBATIM(cause=cause, way_out="correct it or label a node"))
