"""A pod that names its node can go nowhere else."""

from ...._reasons.scheduler import NodeFilter
from ...finding import Finding
from ..model import Node, Pod


def filter_node(pod: Pod, node: Node) -> Finding | None:
    """Pass the node that the pod names."""
    if pod.node in ("", node.name):
        return None
    return Finding(NodeFilter.NAME(wanted=pod.node, node=node.name))
