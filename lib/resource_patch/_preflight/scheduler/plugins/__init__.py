"""The scheduling rules, one to a file, in the scheduler's own order within each stage."""

from __future__ import annotations

from ...kubelet import numa
from ..plugin import Rule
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

RULES = (
    Rule("cordon", "fixed", node_unschedulable.load, "that is not cordoned"),
    Rule("node name", "fixed", node_name.load, "of that nodeName", selects=True),
    Rule("taints", "fixed", taint_toleration.load, "whose taints it tolerates"),
    Rule("nodeSelector", "fixed", node_selector.load, "that its nodeSelector allows", selects=True),
    Rule(
        "node affinity", "fixed", node_affinity.load, "that its node affinity allows", selects=True
    ),
    Rule("volume binding", "fixed", volume_binding.load, "that can reach its volume", selects=True),
    Rule("volume zone", "fixed", volume_zone.load, "in its volume's zone", selects=True),
    Rule("host ports", "shared", node_ports.load, "with its host port free"),
    Rule(node_resources.NAME, "shared", node_resources.load),
    Rule("single-pod volume", "shared", volume_restrictions.load),
    Rule("topology spread", "shared", pod_topology_spread.load, "that topology spread allows"),
    Rule("pod affinity", "shared", inter_pod_affinity.load, "that pod affinity allows"),
    Rule("pod anti-affinity", "shared", pod_anti_affinity.load, "that anti-affinity allows"),
    Rule(
        "others' anti-affinity", "shared", existing_anti_affinity.load, "that anti-affinity allows"
    ),
    Rule("device claims", "shared", dra.load, "that has its devices"),
    Rule("NUMA zones", "kubelet", numa.load),
)

VOLUME_RULES = ("volume binding", "volume zone")
"""They are the last of the fixed rules, so a node that falls to one has passed the others."""
