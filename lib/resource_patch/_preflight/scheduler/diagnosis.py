"""Say why a pod would find no node, and how many nodes each plugin rejects."""

import collections
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from ..._kube.amounts import amounts_of
from ..._kube.objects import name_of
from ..._kube.units import count, for_people
from ..._reasons import Code, Reason
from ..._reasons.scheduler import NoNode
from ..._reasons.scheduler import NoNodeClause as Clause
from ..change import Change
from ..finding import Finding
from ..rollout_order import Step
from ..verdict import Move, NearestMiss, ReplicaVerdict
from .filters import Rejection, View, is_open, rejections
from .model import Node
from .plugins import VOLUME_PLUGINS, node_resources
from .scheduling import Simulation
from .simulate import Result, Unschedulable


class _RejectedNode(NamedTuple):
    node: Node
    rejections: Sequence[Rejection]
    distance: tuple[float, ...]


class SchedulingDiagnosis(NamedTuple):
    """The count of nodes for each replica, and why the last of them found no node."""

    replicas: tuple[ReplicaVerdict, ...]
    rejections: Sequence[Rejection]
    """Every reason for which the nearest node rejects that replica."""
    narrowed_to: Code | None
    """Describes the nodes that are left, if a plugin alone excludes one that has room."""


def diagnose(view: View, steps: Sequence[Step], result: Result) -> SchedulingDiagnosis:
    """Replay the failure's bindings, or else the sample's, and count the nodes at each step."""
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
    """Rank a rejected node: first those that the pod selects, then those that lack only room."""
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


def describe(
    change: Change,
    simulation: Simulation,
    failure: Unschedulable,
    diagnosis: SchedulingDiagnosis,
    *,
    empty: bool,
) -> Finding:
    """Name what is in the way. If `empty`, the nodes were taken to hold no other pod."""
    if failure.finding:
        return failure.finding
    pod, replica = simulation.steps[failure.step].new, diagnosis.replicas[-1]
    nodes, near = simulation.view.usage.nodes.values(), replica.nearest_miss
    if near is None:
        return Finding(NoNode.EMPTY_CLUSTER(pod=pod.name))
    for resource in pod.requests:
        if not any(resource in node.allocatable for node in nodes):
            return Finding(_not_offered(change, resource))
    for key, value in pod.spec.get("nodeSelector", {}).items():
        if not any(node.labels.get(key) == value for node in nodes):
            return Finding(NoNode.NOT_LABELLED(key=key, value=value))

    ahead = failure.bindings[failure.step :]
    race = Clause.RACE(pod=ahead[0][0].name) if ahead else ""
    if owner := next((other.owner for other, _ in ahead if other.owner), None):
        race = Clause.ROLLOUT(app=name_of(owner))
    is_pinned = any(name in replica.rejected for name in VOLUME_PLUGINS)
    plugin, lead = min(diagnosis.rejections, key=lambda item: bool(item.finding.resources))
    if plugin.name != node_resources.NAME or not lead.resources:
        code = NoNode.REJECTED_AT_VOLUME if is_pinned else NoNode.REJECTED
        return Finding(
            code(pod=pod.name, race=race, cause=lead.reason, way_out=lead.reason.way_out),
            resources=lead.resources,
        )

    which = diagnosis.narrowed_to() if diagnosis.narrowed_to and not race else ""
    unit = Clause.UNIT(pod=pod.name) if len(change.ordinals) > 1 and not empty else ""
    resource = near.shortfalls[0].resource
    lack = count(resource, near.shortfalls[0].needed - near.shortfalls[0].free)
    short = None
    if not (empty or which or race) and len(near.shortfalls) == 1:
        amount = for_people(resource, lack)
        short = Clause.REST_IN_USE() if "/" in resource else Clause.SHORT(amount=amount)
    code = NoNode.NO_ROOM_AT_VOLUME if is_pinned else NoNode.NO_ROOM
    return Finding(
        code(pod=pod.name, which=race or which, lack=_lack(near)),
        resources=lead.resources,
        predicate=Clause.TOO_LARGE(which=which, unit=unit, race=race),
        detail=short,
        lack=lack,
    )


def moves(failure: Unschedulable) -> tuple[Move, ...]:
    """Return the bindings that lead to a failure."""
    return tuple(
        Move(pod.key.namespace, pod.name, node.name, waiting=index >= failure.step)
        for index, (pod, node) in enumerate(failure.bindings)
    )


def _lack(near: NearestMiss) -> Reason:
    short, resource = near.shortfalls[0], near.shortfalls[0].resource
    if not short.allocatable:
        return Clause.NONE_OFFERED(node=near.node, resource=resource)
    if not short.free and ("/" in resource or resource.startswith("hugepages-")):
        return Clause.ALL_IN_USE(resource=resource)
    amounts = [count(resource, amount) for amount in (short.needed, short.free)]
    needed, free = (for_people(resource, a, unlike=b) for a, b in (amounts, amounts[::-1]))
    return Clause.NEEDS(resource=resource, needed=needed, node=near.node, free=free)


def _not_offered(change: Change, resource: str) -> Reason:
    for slot in amounts_of(change.template):
        if slot.resource == resource and slot in change.options:
            return NoNode.NOT_OFFERED_FOR_OPTION(resource=resource, option=change.options[slot])
    return NoNode.NOT_OFFERED(resource=resource)
