"""Put a failure of the replay into words."""

from __future__ import annotations

from ..._kube.objects import amounts_of, dig
from ..._kube.units import count, for_people
from ..._reasons import Common
from ..change import Change
from ..finding import Finding
from ..verdict import Move, NearestMiss
from .diagnosis import Diagnosis
from .plugins import node_resources
from .scheduling import Simulation
from .simulate import Unschedulable


def describe(
    change: Change,
    simulation: Simulation,
    failure: Unschedulable,
    diagnosis: Diagnosis,
    *,
    empty: bool,
) -> Finding:
    """Name the rule in the way. If `empty`, the nodes were taken to hold no other pod."""
    if miss := failure.finding:
        return miss
    pod = simulation.steps[failure.step].new
    nodes = simulation.view.usage.nodes.values()
    for resource in pod.requests if nodes else ():
        if not any(resource in node.allocatable for node in nodes):
            return Finding(
                Common.VERBATIM(
                    cause=f"no node offers {resource}", way_out=_unset(change, resource)
                )
            )
    for key, value in dig(pod.spec, "nodeSelector", default={}).items() if nodes else ():
        if not any(node.labels.get(key) == value for node in nodes):
            cause = f"nodeSelector {key}={value} matches no node"
            return Finding(Common.VERBATIM(cause=cause, way_out="correct it or label a node"))
    near = diagnosis.replicas[-1].nearest_miss
    if near is None:
        return Finding(
            Common.VERBATIM(
                cause=f"{pod.name} fits no node: the cluster has none", way_out="add a node"
            )
        )

    rivals = [rival for rival, _ in failure.landings[failure.step :]]
    race = f" if waiting pod {rivals[0].name} lands first" if rivals else ""
    lead = min(diagnosis.objections, key=lambda objection: bool(objection.miss.resources))
    if lead.rule.name != node_resources.NAME or not lead.miss.resources:
        cause = f"{pod.name} fits no node{race}: {lead.miss.cause}"
        return Finding(
            Common.VERBATIM(cause=cause, way_out=lead.miss.way_out), False, lead.miss.resources
        )

    which = f" {diagnosis.narrowed_to}" if diagnosis.narrowed_to and not race else ""
    whose = f" for {pod.name}" if len(change.ordinals) > 1 and not empty else ""
    predicate = f"fits no node{which}{whose}{race}"
    short = near.shortfalls[0]
    lack = count(short.resource, short.needed - short.free)
    if not empty and not (which or race) and len(near.shortfalls) == 1:
        predicate += (
            ", the rest are in use"
            if "/" in short.resource
            else f", {for_people(short.resource, lack)} short"
        )
    cause = f"{pod.name} fits no node{which}{race}: {_lack(near)}"
    return Finding(
        Common.VERBATIM(cause=cause, way_out="free some or add a node"),
        False,
        lead.miss.resources,
        predicate=predicate,
        lack=lack,
    )


def moves(failure: Unschedulable) -> tuple[Move, ...]:
    """Return the landings that lead to a failure."""
    return tuple(
        Move(pod.key.namespace, pod.name, node.name, waiting=index >= failure.step)
        for index, (pod, node) in enumerate(failure.landings)
    )


def _lack(near: NearestMiss) -> str:
    short = near.shortfalls[0]
    if not short.allocatable:
        return f"{near.node} offers no {short.resource}"
    if not short.free and ("/" in short.resource or short.resource.startswith("hugepages-")):
        return f"all {short.resource} are in use"
    needed, free = (
        for_people(short.resource, count(short.resource, amount))
        for amount in (short.needed, short.free)
    )
    return f"it needs {short.resource} {needed}, {near.node} has {free} free"


def _unset(change: Change, resource: str) -> str:
    slots = [slot for slot in amounts_of(change.template) if slot.resource == resource]
    option = next((change.options[slot] for slot in slots if slot in change.options), None)
    return f"add such a node or {f'change {option}' if option else 'do without it'}"
