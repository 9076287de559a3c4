"""A cordoned node takes no new pod, not even the replacement of one that runs there."""

from ...._reasons.scheduler import NodeFilter
from ...finding import Finding
from ..model import Node, Pod
from .taint_toleration import tolerates

_TAINT = "node.kubernetes.io/unschedulable"


def filter_node(pod: Pod, node: Node) -> Finding | None:
    """Pass a node that is not cordoned, or a pod that tolerates it or skips the scheduler."""
    if not node.cordoned or pod.node:
        return None
    if tolerates(pod.spec.get("tolerations", ()), {"key": _TAINT, "effect": "NoSchedule"}):
        return None
    return Finding(NodeFilter.CORDONED(node=node.name))
