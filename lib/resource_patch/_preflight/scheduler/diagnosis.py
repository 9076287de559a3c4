"""Walk one course of the rollout again, to count for each replica what each rule ruled out."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from ..rollout_order import Step
from ..verdict import NearestMiss, ReplicaVerdict
from .filters import Objection, View, is_open, objections
from .model import Node
from .plugins import node_resources
from .simulate import Result


class _Missed(NamedTuple):
    node: Node
    objections: Sequence[Objection]
    distance: tuple[float, ...]


class Diagnosis(NamedTuple):
    """What the last replica that was reached ran into, and the tally of each."""

    replicas: tuple[ReplicaVerdict, ...]
    objections: Sequence[Objection]
    """All that its nearest miss has against it."""
    narrowed_to: str
    """Describes the nodes that are left, if a rule alone excludes one that has room."""


def diagnose(view: View, steps: Sequence[Step], result: Result) -> Diagnosis:
    """Follow the failure's landings, or else those of the sample."""
    failure = result.failure
    landings = failure.landings if failure else result.sample
    last = failure.step if failure else len(steps) - 1
    replicas: list[ReplicaVerdict] = []
    misses: list[_Missed] = []
    with contextlib.ExitStack() as stack:
        if failure and failure.after_departures:
            stack.enter_context(view.usage.departing())
        for index, step in enumerate(steps[: last + 1]):
            stack.enter_context(view.usage.freeing(step.leaving))
            if failure and index == last:
                for rival, node in landings[index:]:
                    stack.enter_context(view.usage.placing(rival, node))
            replica, misses, first_open = _tally(view, step)
            replicas.append(replica)
            node = landings[index][1] if index < len(landings) else first_open
            if node is None or index == last:
                break
            stack.enter_context(view.usage.placing(step.new, node))
    alone = (missed.objections[0].rule for missed in misses if len(missed.objections) == 1)
    narrowed_to = next((rule.passing for rule in alone if rule.passing), "")
    return Diagnosis(tuple(replicas), misses[0].objections if misses else (), narrowed_to)


def _tally(view: View, step: Step) -> tuple[ReplicaVerdict, list[_Missed], Node | None]:
    pod = step.new
    rejected: collections.Counter[str] = collections.Counter()
    misses: list[_Missed] = []
    sure: list[Node] = []
    uncertain: list[Node] = []
    for node in view.usage.nodes.values():
        found = view.assess(pod, node)
        if found is None or found.miss.doubt:
            (uncertain if found else sure).append(node)
        else:
            rejected[found.rule.name] += 1
            misses.append(_measure(view, step, node, found))
    misses.sort(key=lambda missed: missed.distance)
    nearest = None
    if misses:
        node, against, _ = misses[0]
        with view.with_nominees(node):
            shortfalls = node_resources.shortfalls(pod, node, view.usage)
        nearest = NearestMiss(node.name, tuple(item.miss.cause for item in against), shortfalls)
    replica = ReplicaVerdict(pod.name, len(sure), len(uncertain), dict(rejected), nearest)
    return replica, misses, next(iter(sure + uncertain), None)


def _measure(view: View, step: Step, node: Node, first: Objection) -> _Missed:
    """Nearest is a node that is meant for the pod; then one that a smaller request would open."""
    pod, usage = step.new, view.usage
    with view.with_nominees(node):
        fixed = view.fixed.loaded if view.fixed.assess(pod, node) else ()
        found = objections((*fixed, *view.shared), pod, node, usage)
        against = [item for item in found if not is_open(item)] or [first]
        lacking = sum(
            max(needed + usage.count(resource, node) - node.allocatable.get(resource, 0), 0)
            / needed
            for resource, needed in pod.requests.items()
        )
    unoffered = any(resource not in node.allocatable for resource in pod.requests)
    incurable = sum(not item.miss.resources for item in against)
    is_home = step.leaving is not None and step.leaving.node == node.name
    distance = (
        sum(item.rule.selects for item in against) + unoffered,
        incurable,
        incurable and not is_home,
        len(against),
        lacking,
        sum(item.miss.distance for item in against),
        -node.allocatable.get("memory", 0),
    )
    return _Missed(node, against, distance)
