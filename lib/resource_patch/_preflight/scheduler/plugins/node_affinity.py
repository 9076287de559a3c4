"""A node must match the pod's nodeName, its nodeSelector, and its required node affinity."""

from ...._kube.selectors import describe_node_selector, node_matches
from ...._reasons.scheduler import NodeFilter
from ...finding import Finding
from ..model import Node, Pod


def name(pod: Pod, node: Node) -> Finding | None:
    """Pass only the node that the pod names, if it names one."""
    if pod.node in ("", node.name):
        return None
    return Finding(NodeFilter.NAME(wanted=pod.node, node=node.name))


def selector(pod: Pod, node: Node) -> Finding | None:
    """Name the labels that the node lacks."""
    wanted = pod.spec.get("nodeSelector", {})
    lacking = ", ".join(
        f"{k}={value}" for k, value in wanted.items() if node.labels.get(k) != value
    )
    return Finding(NodeFilter.SELECTOR(labels=lacking, node=node.name)) if lacking else None


def terms(pod: Pod, node: Node) -> Finding | None:
    """Quote the terms that the node does not meet."""
    affinity = pod.spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    if required is None or node_matches(required, node):
        return None
    return Finding(NodeFilter.AFFINITY(terms=describe_node_selector(required), node=node.name))
