"""The rule's answer for a node, from its NodeResourceTopology."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from ...._kube.objects import Obj, name_of
from ...._reasons import Common
from ...finding import Finding
from ...scheduler.model import Node, Pod
from ...scheduler.node_usage import NodeUsage
from .admission import Effort, Uncertain
from .demand import units_of
from .explain import miss_of
from .simulate import Arrival, rejections
from .topology import Malformed, Topology, read_topology


class Judge:
    """The rule's pure function, for one rollout."""

    def __init__(
        self, objects: Iterable[Obj], old: Sequence[Pod], check_time: Callable[[], None]
    ) -> None:
        self._old = old
        self._check_time = check_time
        self._answers: dict[Hashable, Finding | None] = {}
        self.strict: dict[str, Topology | str] = {}
        """By node, the zones where the kubelet can reject, or what is wrong with the object."""
        for obj in objects:
            try:
                if topology := read_topology(obj):
                    self.strict[name_of(obj)] = topology
            except Malformed as error:
                self.strict[name_of(obj)] = str(error)

    def twin(self, node: Node, new: Sequence[Pod]) -> Hashable:
        """Return a value that is equal for nodes that would admit as many of these pods."""
        topology = self.strict.get(node.name)
        if not isinstance(topology, Topology):
            return topology
        if not topology.scope or any(pod.node == node.name for pod in self._old):
            return node.name
        units = units_of(new[0].manifest, topology.scope, topology.resources)
        for count in range(1, len(new) + 1 if units else 0):
            arrivals = [Arrival(units, frozenset())] * count
            if miss := self._answer(topology, topology.scope, node, arrivals):
                return count, miss.doubt
        return None

    def __call__(self, pod: Pod, node: Node, usage: NodeUsage) -> Finding | None:
        """Say why a node's kubelet would reject a new pod, if it would."""
        topology = self.strict.get(node.name)
        if topology is None:
            return None
        if isinstance(topology, str):
            cause = f"NodeResourceTopology {node.name} is malformed: {topology}"
            return Finding(Common.VERBATIM(cause=cause, way_out=""), doubt=True)
        if topology.scope:
            return self._in_scope(topology, topology.scope, pod, node, usage)
        # The oldest exporters name the policy `Restricted` whatever the scope.
        misses = [self._in_scope(topology, each, pod, node, usage) for each in ("pod", "container")]
        if any(misses) and not all(miss and not miss.doubt for miss in misses):
            cause = f"it depends on the scope of {node.name}'s NUMA policy, which is not reported"
            return Finding(Common.VERBATIM(cause=cause, way_out=""), doubt=True)
        return misses[1]

    def _in_scope(
        self, topology: Topology, scope: str, pod: Pod, node: Node, usage: NodeUsage
    ) -> Finding | None:
        if not units_of(pod.manifest, scope, topology.resources):
            return None
        # A replica's old pod goes just before its new one comes; waiting pods come in between.
        ours = [(each, host) for each, host in usage.placed if each.key.is_new]
        rivals = [(each, host) for each, host in usage.placed if not each.key.is_new]
        order = [*ours, *rivals, (pod, node)]
        gone = {each.name for each in usage.freed}
        arrivals: list[Arrival] = []
        for index, (each, host) in enumerate(order):
            if host.name == node.name:
                later = {p.name for p, _ in order[index + 1 :] if each.key.is_new}
                units = units_of(each.manifest, scope, topology.resources)
                arrivals.append(Arrival(units, frozenset(gone - later), each.key.is_new))
        return self._answer(topology, scope, node, arrivals)

    def _answer(
        self, topology: Topology, scope: str, node: Node, arrivals: list[Arrival]
    ) -> Finding | None:
        key = node.name, scope, *arrivals
        if key not in self._answers:
            self._answers[key] = self._replay(topology, scope, node, arrivals)
        return self._answers[key]

    def _replay(
        self, topology: Topology, scope: str, node: Node, arrivals: list[Arrival]
    ) -> Finding | None:
        old = [each.manifest for each in self._old if each.node == node.name]
        try:
            rejected = rejections(topology, scope, old, arrivals, Effort(self._check_time))
            return miss_of(topology, rejected, node.name) if rejected else None
        except Uncertain as error:
            return Finding(
                Common.VERBATIM(cause=f"on {node.name}, {error}", way_out=""), doubt=True
            )
