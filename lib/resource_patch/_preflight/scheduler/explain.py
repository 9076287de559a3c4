"""Say why a pod would find no node."""

from ..._kube.amounts import amounts_of
from ..._kube.objects import name_of
from ..._kube.units import count, for_people
from ..._reasons import Reason
from ..._reasons.scheduler import NoNode
from ..._reasons.scheduler import NoNodeClause as Clause
from ..change import Change
from ..finding import Finding
from ..verdict import Move, NearestMiss
from .diagnosis import SchedulingDiagnosis
from .plugins import VOLUME_PLUGINS, node_resources
from .scheduling import Simulation
from .simulate import Unschedulable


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
