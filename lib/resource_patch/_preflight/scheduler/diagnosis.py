"""Follow one course of the rollout again, to count the nodes that each plugin rejects."""

import collections
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from ..._reasons import Code
from ..rollout_order import Step
from ..verdict import NearestMiss, ReplicaVerdict
from .filters import Rejection, View, is_open, rejections
from .model import Node
from .plugins import node_resources
from .simulate import Result


class _RejectedNode(NamedTuple):
    node: Node
    rejections: Sequence[Rejection]
    distance: tuple[float, ...]


class SchedulingDiagnosis(NamedTuple):
    """What the last replica that was reached ran into, and the tally of each."""

    replicas: tuple[ReplicaVerdict, ...]
    rejections: Sequence[Rejection]
    """All that the nearest node has against it."""
    narrowed_to: Code | None
    """Describes the nodes that are left, if a plugin alone excludes one that has room."""


def diagnose(view: View, steps: Sequence[Step], result: Result) -> SchedulingDiagnosis:
    """Follow the failure's bindings, or else those of the sample."""
    failure = result.failure
    bindings = failure.bindings if failure else result.sample
    last = failure.step if failure else len(steps) - 1
    replicas: list[ReplicaVerdict] = []
    ruled_out: list[_RejectedNode] = []
    with contextlib.ExitStack() as stack:
        if failure and failure.after_departures:
            stack.enter_context(view.usage.departing(view.replaced))
        for index, step in enumerate(steps[: last + 1]):
            stack.enter_context(view.usage.freeing(*step.deleted))
            if failure and index == last:
                stack.enter_context(view.usage.binding(bindings[index:]))
            replica, ruled_out, first_open = _tally(view, step)
            replicas.append(replica)
            node = bindings[index][1] if index < len(bindings) else first_open
            if node is None or index == last:
                break
            stack.enter_context(view.usage.placing(step.new, node))
    alone = (entry.rejections[0].plugin for entry in ruled_out if len(entry.rejections) == 1)
    narrowed_to = next((plugin.passing for plugin in alone if plugin.passing), None)
    return SchedulingDiagnosis(
        tuple(replicas), ruled_out[0].rejections if ruled_out else (), narrowed_to
    )


def _tally(view: View, step: Step) -> tuple[ReplicaVerdict, list[_RejectedNode], Node | None]:
    pod = step.new
    rejected: collections.Counter[str] = collections.Counter()
    ruled_out: list[_RejectedNode] = []
    sure: list[Node] = []
    uncertain: list[Node] = []
    for node in view.usage.nodes.values():
        found = view.assess(pod, node)
        if found is None or found.finding.doubt:
            (uncertain if found else sure).append(node)
        else:
            rejected[found.plugin.name] += 1
            ruled_out.append(_measure(view, step, node, found))
    ruled_out.sort(key=lambda entry: entry.distance)
    nearest = None
    if ruled_out:
        node, against, _ = ruled_out[0]
        with view.with_nominees(node):
            shortfalls = node_resources.shortfalls(pod, node, view.usage)
        causes = tuple(str(item.finding.reason) for item in against)
        nearest = NearestMiss(node.name, causes, shortfalls)
    replica = ReplicaVerdict(pod.name, len(sure), len(uncertain), dict(rejected), nearest)
    return replica, ruled_out, next(iter(sure + uncertain), None)


def _measure(view: View, step: Step, node: Node, first: Rejection) -> _RejectedNode:
    """Nearest is a node that is meant for the pod; then one that a smaller request would open."""
    pod, usage = step.new, view.usage
    with view.with_nominees(node):
        fixed = view.fixed.loaded if view.fixed.assess(pod, node) else ()
        found = rejections((*fixed, *view.shared), pod, node, usage)
        against = [item for item in found if not is_open(item)] or [first]
        lacking = sum(
            max(needed + usage.count(resource, node) - node.allocatable.get(resource, 0), 0)
            / needed
            for resource, needed in pod.requests.items()
        )
    unoffered = any(resource not in node.allocatable for resource in pod.requests)
    beyond_amounts = sum(not item.finding.resources for item in against)
    is_home = step.leaving is not None and step.leaving.node == node.name
    distance = (
        sum(item.plugin.selects for item in against) + unoffered,
        beyond_amounts,
        beyond_amounts and not is_home,
        len(against),
        lacking,
        sum(item.finding.distance for item in against),
        -node.allocatable.get("memory", 0),
    )
    return _RejectedNode(node, against, distance)
