"""Who is on which node, as totals, at one moment of the replay."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal

from ..._kube.objects import Obj
from ..._kube.pod_totals import counted, pod_total
from .model import Node, Pod, PodKey

Footprint = Mapping[Hashable, int]
"""What a pod adds to its node: resources by name, one of "pods", and the rules' marks."""
Marker = Callable[[Obj], Iterable[Hashable]]

_NOWHERE: Mapping[str, int] = {}


class NodeUsage:
    """The occupants of the nodes. Rules read it; only the survey and the replay change it."""

    def __init__(self, markers: Sequence[Marker] = (), top_priority: int = 0) -> None:
        """`top_priority` is the highest among the pods that are to land."""
        self.nodes: Mapping[str, Node] = {}
        self.has_all_nodes = False
        self.sight: Literal["blind", "near", "whole"] = "blind"
        """Whose pods were read: nobody's, those of `surveyed` and those related, or everybody's."""
        self.surveyed: Collection[str] = ()
        self.freed: list[Pod] = []
        """Our old pods that the rollout has deleted so far."""
        self.placed: list[tuple[Pod, Node]] = []
        """The pods that have landed so far, in order: ours, then any that were waiting."""
        self.terminating: list[tuple[str, Footprint, int]] = []
        """The node, footprint and priority of each occupant, not ours, that may go at any time."""
        self.have_departed = False
        self.memo: dict[Hashable, Any] = {}
        """For a rule's own use; emptied whenever a pod comes or goes."""
        self._markers = markers
        self._top_priority = top_priority
        self._counts: dict[Hashable, dict[str, int]] = collections.defaultdict(dict)
        self._evictable: dict[str, dict[int, dict[Hashable, int]]] = {}
        self._marks: dict[PodKey, Footprint] = {}

    def count(self, mark: Hashable, node: Node) -> int:
        """Return how much of a resource is requested on a node, or how often it has a mark."""
        return self._counts.get(mark, _NOWHERE).get(node.name, 0)

    def by_node(self, mark: Hashable) -> Mapping[str, int]:
        """Return `count` by node name; nodes with none may be left out."""
        return self._counts.get(mark, _NOWHERE)

    def by_domain(self, mark: Hashable, topology_key: str) -> Mapping[str, int]:
        """Return a mark's count for each value of a node label; those with none are left out."""
        domains: dict[str, int] | None = self.memo.get((mark, topology_key))
        if domains is None:
            domains = self.memo[mark, topology_key] = {}
            for name, count in self.by_node(mark).items():
                if count and name in self.nodes and topology_key in self.nodes[name].labels:
                    value = self.nodes[name].labels[topology_key]
                    domains[value] = domains.get(value, 0) + count
        return domains

    def marks(self) -> list[Hashable]:
        """Return every mark that some pod has left."""
        return [mark for mark in self._counts if not isinstance(mark, str)]

    def marks_of(self, pod: Pod) -> Footprint:
        """Return the marks that a pod leaves on its node."""
        if pod.key not in self._marks:
            found = (mark for marker in self._markers for mark in marker(pod.manifest))
            self._marks[pod.key] = collections.Counter(found)
        return self._marks[pod.key]

    @property
    def is_complete(self) -> bool:
        """Whether every node and every pod is known."""
        return self.sight == "whole" and self.has_all_nodes

    def is_surveyed(self, node: Node) -> bool:
        """Report whether we know all the pods on a node."""
        return self.sight == "whole" or node.name in self.surveyed

    def add_occupant(self, manifest: Obj) -> None:
        """Count a bound pod, and keep nothing else of it."""
        spec = manifest["spec"]
        self._shift(spec["nodeName"], self._footprint(manifest), 1, spec.get("priority") or 0)

    def expect_departure(self, manifest: Obj) -> None:
        """Note that an occupant is terminating."""
        spec = manifest["spec"]
        entry = (spec["nodeName"], self._footprint(manifest), spec.get("priority") or 0)
        self.terminating.append(entry)

    @contextlib.contextmanager
    def departing(self) -> Generator[None]:
        """Within the block, the terminating occupants are gone."""
        with contextlib.ExitStack() as stack:
            for node, footprint, priority in self.terminating:
                stack.enter_context(self._shifted(node, footprint, -1, priority))
            self.have_departed = True
            try:
                yield
            finally:
                self.have_departed = False

    def _footprint(self, manifest: Obj) -> Footprint:
        footprint: dict[Any, int] = counted(pod_total(manifest))
        footprint["pods"] = 1
        for marker in self._markers:
            for mark in marker(manifest):
                footprint[mark] = footprint.get(mark, 0) + 1
        return footprint

    @contextlib.contextmanager
    def placing(self, pod: Pod, node: Node) -> Generator[None]:
        """Within the block, the pod has landed on the node."""
        self.placed.append((pod, node))
        try:
            with self._moving(pod, node.name, 1):
                yield
        finally:
            self.placed.pop()

    @contextlib.contextmanager
    def freeing(self, pod: Pod | None) -> Generator[None]:
        """Within the block, one of our bound pods is gone."""
        if pod is None:
            yield
            return
        self.freed.append(pod)
        try:
            with self._moving(pod, pod.node, -1):
                yield
        finally:
            self.freed.pop()

    def has_evictable(self, node: Node, priority: int) -> bool:
        """Report whether a node holds a pod of lower priority than this."""
        by_priority = self._evictable.get(node.name, {})
        return any(lower < priority and sums["pods"] for lower, sums in by_priority.items())

    @contextlib.contextmanager
    def evicting(self, node: Node, priority: int) -> Generator[None]:
        """Within the block, a node's pods of lower priority than this are gone."""
        by_priority = self._evictable.get(node.name, {})
        with contextlib.ExitStack() as stack:
            for lower, sums in by_priority.items():
                if lower < priority:
                    stack.enter_context(self._shifted(node.name, dict(sums), -1, lower))
            yield

    def _moving(self, pod: Pod, node: str, sign: int) -> contextlib.AbstractContextManager[None]:
        footprint: dict[Any, int] = {"pods": 1, **pod.requests}
        footprint.update(self.marks_of(pod))
        return self._shifted(node, footprint, sign, pod.priority)

    @contextlib.contextmanager
    def _shifted(
        self, node: str, footprint: Footprint, sign: int, priority: int
    ) -> Generator[None]:
        self._shift(node, footprint, sign, priority)
        try:
            yield
        finally:
            self._shift(node, footprint, -sign, priority)

    def _shift(self, node: str, footprint: Footprint, sign: int, priority: int) -> None:
        self.memo.clear()
        for mark, amount in footprint.items():
            counts = self._counts[mark]
            counts[node] = counts.get(node, 0) + sign * amount
        if priority < self._top_priority:
            sums = self._evictable.setdefault(node, {}).setdefault(priority, {})
            for mark, amount in footprint.items():
                sums[mark] = sums.get(mark, 0) + sign * amount
