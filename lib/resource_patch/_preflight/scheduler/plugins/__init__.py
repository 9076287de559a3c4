"""The filter plugins, under kube-scheduler's names and in its order within each stage."""

from ...._reasons.scheduler import NoNodeClause as Nodes
from ...kubelet import node_features
from ...kubelet.numa import topology_manager
from ..plugin import Plugin, stateless
from . import inter_pod_affinity as inter_pod
from . import (
    node_affinity,
    node_ports,
    node_resources,
    node_volume_limits,
    pod_topology_spread,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)
from .dra import dynamic_resources

PLUGINS = (
    Plugin("cordon", "fixed", stateless(taint_toleration.cordon), Nodes.UNCORDONED),
    Plugin("node name", "fixed", stateless(node_affinity.name), Nodes.NAMED, selects=True),
    Plugin("taints", "fixed", stateless(taint_toleration.filter_node), Nodes.TOLERATED),
    Plugin("nodeSelector", "fixed", stateless(node_affinity.selector), Nodes.SELECTED, True),
    Plugin("node affinity", "fixed", stateless(node_affinity.terms), Nodes.NODE_AFFINITY, True),
    Plugin("volume binding", "fixed", volume_binding.load, Nodes.REACHES_VOLUME, selects=True),
    Plugin("volume zone", "fixed", volume_zone.load, Nodes.IN_ZONE, selects=True),
    Plugin("host ports", "shared", node_ports.load, Nodes.PORT_FREE),
    Plugin(node_resources.NAME, "shared", node_resources.load),
    Plugin("single-pod volume", "shared", volume_restrictions.load),
    Plugin("volume limits", "shared", node_volume_limits.load, Nodes.CAN_ATTACH),
    Plugin(pod_topology_spread.NAME, "shared", pod_topology_spread.load, Nodes.SPREAD),
    Plugin("pod affinity", "shared", inter_pod.load_affinity, Nodes.POD_AFFINITY),
    Plugin("pod anti-affinity", "shared", inter_pod.load_anti_affinity, Nodes.ANTI_AFFINITY),
    Plugin("others' anti-affinity", "shared", inter_pod.load_existing, Nodes.ANTI_AFFINITY),
    Plugin("device claims", "shared", dynamic_resources.load, Nodes.HAS_DEVICES),
    Plugin("node features", "kubelet", node_features.load),
    Plugin("NUMA zones", "kubelet", topology_manager.load),
)

VOLUME_PLUGINS = ("volume binding", "volume zone")
"""They come last in their stage, so a node that one of them rejects has passed the others."""
