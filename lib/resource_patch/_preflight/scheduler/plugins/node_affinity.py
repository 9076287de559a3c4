"""A node must meet one of the pod's required node affinity terms."""

from __future__ import annotations

from ...._kube.objects import dig
from ...._kube.selectors import describe_node_selector, node_matches
from ...._reasons import Common
from ...finding import Finding
from ..model import Node, Pod
from ..plugin import Filter, Inputs


def load(_: Inputs) -> Filter:
    """Return the rule."""
    return Filter(lambda pod, node, _: judge(pod, node))


def judge(pod: Pod, node: Node) -> Finding | None:
    """Quote the terms that the node does not meet."""
    required = dig(
        pod.spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"
    )
    if required is None or node_matches(required, node):
        return None
    cause = f"node affinity {describe_node_selector(required)} does not match {node.name}"
    return Finding(Common.VERBATIM(cause=cause, way_out="correct it or label a node"))
