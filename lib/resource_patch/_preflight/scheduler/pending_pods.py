"""Pods that are waiting for a node, and can take the room that the rollout frees.

Whatever a rival could take early in the rollout it can still take later, if our pods have left it
free. So it is enough to let the rivals in just before each replica's turn, and out again after.
"""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Callable, Iterator, Sequence

from ..rollout_order import Step
from .filters import Loaded, View, is_open, objections
from .model import Node, Pod

Landing = tuple[Pod, Node]

_MAX_LANDINGS = 300  # Each is a level of recursion.


class PendingPods:
    """The waiting pods, with the nodes that each could reach if all our old pods were gone."""

    def __init__(self, view: View, steps: Sequence[Step], spend: Callable[[float], None]) -> None:
        self._view = view
        self._spend = spend
        self._shared = [item for item in view.shared if item.filter.binds_others]
        # A replica without a node is created, or retried, while those above it are replaced.
        first = next((index for index, step in enumerate(steps) if step.leaving), len(steps))
        self._own = {
            step.old if step.was_pending and step.old else step.new: index
            for index, step in enumerate(steps)
            if index > first and not step.leaving
        }
        # Reading a rival's marks is what shows the rules its anti-affinity.
        marked = {pod for pod in (*view.waiting, *self._own) if view.usage.marks_of(pod)}
        # Others' pods are the same in each replay, while ours are tried at other amounts.
        kinds: dict[Pod, int] = view.memo.setdefault("kinds", {})
        if not kinds:
            numbers: dict[str, int] = {}
            kinds.update((p, numbers.setdefault(_likeness(p), len(numbers))) for p in view.waiting)
        self._kinds = {**kinds, **{pod: -1 - index for pod, index in self._own.items()}}
        known = view.memo.setdefault(("reach", len(view.usage.nodes), view.usage.have_departed), {})
        self._reach: dict[int, dict[str, Node]] = known
        for index in self._own.values():
            self._reach.pop(-1 - index, None)
        with contextlib.ExitStack() as stack:
            for step in steps:
                stack.enter_context(view.usage.freeing(step.leaving))
            for pod, kind in self._kinds.items():
                if kind not in self._reach:
                    self._reach[kind] = {node.name: node for node in self._reachable(pod)}
        self._pods = [pod for pod, kind in self._kinds.items() if self._reach[kind]]
        self.contested = {name for nodes in self._reach.values() for name in nodes}
        has_topology = any(item.filter.topology for item in self._shared)
        self.far_reaching = marked.intersection(self._pods if has_topology else ())
        """Those that might close a node to us without landing on it."""

    def at(self, index: int) -> list[Pod]:
        """Return those that may still be waiting at a step."""
        return [pod for pod in self._pods if self._own.get(pod, index + 1) > index]

    def crowd_out(
        self, index: int, serves: Callable[[Node], bool], nodes: Sequence[Node]
    ) -> list[Landing] | None:
        """Find landings after which none of the nodes serves the step's pod any more."""
        rivals = self.at(index)
        if not rivals:
            return None
        far_reaching = self.far_reaching.intersection(rivals)
        tried: set[frozenset[tuple[Pod, str]]] = set()

        def search(landed: list[Landing], left: list[Pod]) -> list[Landing] | None:
            self._spend(len(nodes) + len(left) if len(landed) < _MAX_LANDINGS else math.inf)
            serving = [node for node in nodes if serves(node)]
            if not serving:
                return landed
            if far_reaching.isdisjoint(left) and (
                len(serving) > len(left) or any(self._holds_out(n, serves, left) for n in serving)
            ):
                return None
            for rival in {self._kinds[rival]: rival for rival in reversed(left)}.values():
                reach = self._reach[self._kinds[rival]]
                for node in reach.values() if rival in far_reaching else serving[:1]:
                    state = frozenset((p, n.name) for p, n in (*landed, (rival, node)))
                    if node.name in reach and state not in tried and self._can_land(rival, node):
                        tried.add(state)
                        with self._view.usage.placing(rival, node):
                            rest = [other for other in left if other is not rival]
                            if found := search([*landed, (rival, node)], rest):
                                return found
            return None

        return search([], rivals)

    def _holds_out(self, node: Node, serves: Callable[[Node], bool], rivals: list[Pod]) -> bool:
        """Report whether a node would serve us even with every rival on it."""
        with contextlib.ExitStack() as stack:
            for rival in rivals:
                if node.name in self._reach[self._kinds[rival]]:
                    stack.enter_context(self._view.usage.placing(rival, node))
            return serves(node)

    def _reachable(self, rival: Pod) -> Iterator[Node]:
        view = self._view
        cheap = [item for item in (*self._shared, *view.fixed.loaded) if not item.filter.reads]
        self._spend(0)
        return (node for node in view.usage.nodes.values() if self._passes(cheap, rival, node))

    def _can_land(self, rival: Pod, node: Node) -> bool:
        is_possible = self._passes(self._shared, rival, node)
        return is_possible and is_open(self._view.fixed.assess(rival, node))

    def _passes(self, rules: Sequence[Loaded], rival: Pod, node: Node) -> bool:
        """A rival may get in by preemption; its victims then count until they have gone."""
        usage = self._view.usage
        if all(map(is_open, objections(rules, rival, node, usage))):
            return True
        may_preempt = rival.may_preempt and rival.nominated_node in (None, node.name)
        if not may_preempt or not usage.has_evictable(node, rival.priority):
            return False
        with usage.evicting(node, rival.priority):
            return all(map(is_open, objections(rules, rival, node, usage)))


def _likeness(pod: Pod) -> str:
    """Return the same for pods that no rule can tell apart, such as those of one Deployment."""
    return json.dumps([pod.key.namespace, pod.labels, pod.spec, pod.nominated_node], sort_keys=True)
