"""Would the kubelet's topology manager find NUMA zones for the pod?"""

from __future__ import annotations

from collections.abc import Iterable

from ...._kube.objects import Json
from ...._kube.qos import qos_class
from ...scheduler import discovery
from ...scheduler.plugin import Filter, Inputs

_GROUP = "topology.node.k8s.io"
_PLURAL = "noderesourcetopologies"
_VERSIONS = ("v1beta1", "v1alpha2", "v1alpha1")


def load(inputs: Inputs) -> Filter | None:
    """Read the nodes' zones, if our new pods have something to align and the cluster has zones."""
    pod = inputs.new[0]
    if qos_class(pod.manifest) != "Guaranteed" and not any("/" in name for name in pod.requests):
        return None
    return discovery.once(inputs, __name__, lambda: _read(inputs))


def pinned_by_node(source: discovery.Source) -> dict[str, tuple[str, ...]]:
    """Return the resources that each node's kubelet pins, as far as the cluster shows."""

    def read(objects: Iterable[Json]) -> dict[str, tuple[str, ...]]:
        from .topology import pinned_resources

        return {obj["metadata"]["name"]: pinned_resources(obj) for obj in objects}

    return discovery.read_first_served(source, _GROUP, _VERSIONS, _PLURAL, read) or {}


def _read(inputs: Inputs) -> Filter | None:
    def filter_of(objects: Iterable[Json]) -> Filter | None:
        from .topology_manager import TopologyManager

        manager = TopologyManager(objects, inputs.old, inputs.api.check_time)
        return Filter(manager, twin=manager.twin, binds_others=False) if manager.strict else None

    return discovery.read_first_served(inputs, _GROUP, _VERSIONS, _PLURAL, filter_of)
