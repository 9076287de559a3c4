"""Would the kubelet's topology manager find NUMA zones for the pod?"""

from __future__ import annotations

from ...._kube.kinds import Kind
from ...._kube.qos import qos_class
from ...scheduler import discovery
from ...scheduler.plugin import Filter, Inputs

_TOPOLOGIES = [
    Kind(f"topology.node.k8s.io/{version}", "noderesourcetopologies")
    for version in ("v1beta1", "v1alpha2", "v1alpha1")
]


def load(inputs: Inputs) -> Filter | None:
    """Read the nodes' zones, if our new pods have something to align and the cluster has zones."""
    pod = inputs.new[0]
    if qos_class(pod.manifest) != "Guaranteed" and not any("/" in name for name in pod.requests):
        return None
    return discovery.once(inputs, __name__, lambda: _read(inputs))


def pinned_by_node(source: discovery.Source) -> dict[str, tuple[str, ...]]:
    """Return the resources that each node's kubelet pins, as far as the cluster shows."""
    from .topology import pinned_resources

    objects = discovery.first_served(source.api, *_TOPOLOGIES) or ()
    return {obj["metadata"]["name"]: pinned_resources(obj) for obj in objects}


def _read(inputs: Inputs) -> Filter | None:
    from .topology_manager import TopologyManager

    objects = discovery.first_served(inputs.api, *_TOPOLOGIES) or ()
    manager = TopologyManager(objects, inputs.old, inputs.api.check_time)
    return Filter(manager, twin=manager.twin, binds_others=False) if manager.strict else None
