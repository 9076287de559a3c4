"""The answer for a node, from its NodeResourceTopology."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from ...._kube.client import Api
from ...._kube.kinds import Kind
from ...._kube.objects import Json
from ...._kube.qos import qos_class
from ...._reasons.kubelet import Numa
from ...finding import Finding, Uncertain
from ...scheduler.model import Node, Pod
from ...scheduler.node_usage import NodeUsage
from ...scheduler.plugin import Filter, Inputs, first_served
from .admission import Effort
from .demand import demands_of
from .explain import explain
from .simulate import Arrival, rejections
from .topology import Topology, pinned_resources, read_topology

_TOPOLOGIES = [
    Kind(f"topology.node.k8s.io/{version}", "noderesourcetopologies")
    for version in ("v1alpha2", "v1alpha1")
]


def load(inputs: Inputs) -> Filter | None:
    """Read the nodes' zones, if our new pods have something to align and the cluster has zones."""
    pod, api = inputs.new[0], inputs.api
    if qos_class(pod.manifest) != "Guaranteed" and not any("/" in name for name in pod.requests):
        return None
    manager = inputs.once("zones", lambda: TopologyManager(_read(api), inputs.old, api.check_time))
    return Filter(manager, twin=manager.twin, binds_others=False) if manager.strict else None


def pinned_by_node(api: Api) -> dict[str, tuple[str, ...]]:
    """Return the resources that each node's kubelet pins, as far as the cluster shows."""
    return {obj["metadata"]["name"]: pinned_resources(obj) for obj in _read(api)}


def _read(api: Api) -> Iterable[Json]:
    return first_served(api, *_TOPOLOGIES) or ()


class TopologyManager:
    """Answers for every node, during one rollout."""

    def __init__(
        self, objects: Iterable[Json], old: Sequence[Pod], check_time: Callable[[], None]
    ) -> None:
        self._old = old
        self._check_time = check_time
        self._answers: dict[Hashable, Finding | None] = {}
        self.strict: dict[str, Topology | Finding] = {}
        """By node, the zones where the kubelet can reject, or what is wrong with the object."""
        for obj in objects:
            name: str = obj["metadata"]["name"]
            try:
                if topology := read_topology(obj):
                    self.strict[name] = topology
            except Uncertain as error:
                reason = Numa.MALFORMED(node=name, problem=error.reason)
                self.strict[name] = Finding(reason, doubt=True)

    def twin(self, node: Node, new: Sequence[Pod]) -> Hashable:
        """Return a value that is equal for nodes that would admit as many of these pods."""
        topology = self.strict.get(node.name)
        if not isinstance(topology, Topology):
            return topology
        if not topology.scope or any(pod.node == node.name for pod in self._old):
            return node.name
        demands = demands_of(new[0].manifest, topology.scope, topology.resources)
        for count in range(1, len(new) + 1 if demands else 0):
            arrivals = [Arrival(demands, frozenset())] * count
            if finding := self._answer(topology, topology.scope, node, arrivals):
                return count, finding.doubt
        return None

    def __call__(self, pod: Pod, node: Node, usage: NodeUsage) -> Finding | None:
        """Say why a node's kubelet would reject a new pod, if it would."""
        topology = self.strict.get(node.name)
        if not isinstance(topology, Topology):
            return topology
        if topology.scope:
            return self._in_scope(topology, topology.scope, pod, node, usage)
        # The oldest exporters name the policy `Restricted` whatever the scope.
        findings = [
            self._in_scope(topology, each, pod, node, usage) for each in ("pod", "container")
        ]
        if any(findings) and not all(finding and not finding.doubt for finding in findings):
            return Finding(Numa.UNKNOWN_SCOPE(node=node.name), doubt=True)
        return findings[1]

    def _in_scope(
        self, topology: Topology, scope: str, pod: Pod, node: Node, usage: NodeUsage
    ) -> Finding | None:
        if not demands_of(pod.manifest, scope, topology.resources):
            return None
        # A replica's old pod goes just before its new one comes; waiting pods come in between.
        ours = [(each, host) for each, host in usage.placed if each.key.is_new]
        waiting = [(each, host) for each, host in usage.placed if not each.key.is_new]
        order = [*ours, *waiting, (pod, node)]
        gone = {each.name for each in usage.freed}
        arrivals: list[Arrival] = []
        for index, (each, host) in enumerate(order):
            if host.name == node.name:
                later = {p.name for p, _ in order[index + 1 :] if each.key.is_new}
                demands = demands_of(each.manifest, scope, topology.resources)
                arrivals.append(Arrival(demands, frozenset(gone - later), each.key.is_new))
        return self._answer(topology, scope, node, arrivals)

    def _answer(
        self, topology: Topology, scope: str, node: Node, arrivals: list[Arrival]
    ) -> Finding | None:
        key = node.name, scope, *arrivals
        if key not in self._answers:
            old = [each.manifest for each in self._old if each.node == node.name]
            try:
                rejected = rejections(topology, scope, old, arrivals, Effort(self._check_time))
                finding = explain(topology, rejected, node.name) if rejected else None
            except Uncertain as error:
                finding = Finding(Numa.UNCERTAIN(node=node.name, problem=error.reason), doubt=True)
            self._answers[key] = finding
        return self._answers[key]
