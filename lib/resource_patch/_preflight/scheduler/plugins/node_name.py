"""A pod that names its node can go nowhere else."""

from __future__ import annotations

from ...._reasons import Common
from ...finding import Finding
from ..model import Node, Pod
from ..plugin import Filter, Inputs


def load(inputs: Inputs) -> Filter | None:
    """Return the rule, if the template names a node."""
    return Filter(lambda pod, node, _: judge(pod, node)) if inputs.new[0].node else None


def judge(pod: Pod, node: Node) -> Finding | None:
    """Pass the node that the pod names."""
    if pod.node in ("", node.name):
        return None
    return Finding(
        Common.VERBATIM(
            cause=f"nodeName {pod.node} is not {node.name}", way_out="correct the nodeName"
        )
    )
