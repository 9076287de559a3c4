"""The scheduling rules, one to a file, in the scheduler's own order within each stage."""

from __future__ import annotations

from ...kubelet import numa
from ..plugin import Plugin
from . import (
    dra,
    existing_anti_affinity,
    inter_pod_affinity,
    node_affinity,
    node_name,
    node_ports,
    node_resources,
    node_selector,
    node_unschedulable,
    pod_anti_affinity,
    pod_topology_spread,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)

PLUGINS = (
    Plugin("cordon", "fixed", node_unschedulable.load, "that is not cordoned"),
    Plugin("node name", "fixed", node_name.load, "of that nodeName", selects=True),
    Plugin("taints", "fixed", taint_toleration.load, "whose taints it tolerates"),
    Plugin(
        "nodeSelector", "fixed", node_selector.load, "that its nodeSelector allows", selects=True
    ),
    Plugin(
        "node affinity", "fixed", node_affinity.load, "that its node affinity allows", selects=True
    ),
    Plugin(
        "volume binding", "fixed", volume_binding.load, "that can reach its volume", selects=True
    ),
    Plugin("volume zone", "fixed", volume_zone.load, "in its volume's zone", selects=True),
    Plugin("host ports", "shared", node_ports.load, "with its host port free"),
    Plugin(node_resources.NAME, "shared", node_resources.load),
    Plugin("single-pod volume", "shared", volume_restrictions.load),
    Plugin("topology spread", "shared", pod_topology_spread.load, "that topology spread allows"),
    Plugin("pod affinity", "shared", inter_pod_affinity.load, "that pod affinity allows"),
    Plugin("pod anti-affinity", "shared", pod_anti_affinity.load, "that anti-affinity allows"),
    Plugin(
        "others' anti-affinity", "shared", existing_anti_affinity.load, "that anti-affinity allows"
    ),
    Plugin("device claims", "shared", dra.load, "that has its devices"),
    Plugin("NUMA zones", "kubelet", numa.load),
)

VOLUME_RULES = ("volume binding", "volume zone")
"""They are the last of the fixed rules, so a node that falls to one has passed the others."""
