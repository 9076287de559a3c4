"""Put a setback of the replay into words."""

from __future__ import annotations

from ..._kube.objects import amounts_of, dig
from ..._kube.units import count, for_people
from ..change import Change
from ..finding import Finding, trust
from ..verdict import Move, NearestMiss
from .diagnosis import Diagnosis
from .plugins import node_resources
from .scheduling import Prospect
from .simulate import Setback


def describe(
    change: Change, prospect: Prospect, setback: Setback, diagnosis: Diagnosis, *, empty: bool
) -> Finding:
    """Name the rule in the way. If `empty`, the nodes were taken to hold no other pod."""
    if miss := setback.miss:
        way_out = miss.way_out or (trust(change) if miss.cause.startswith("may not ") else "")
        return Finding(miss.cause, way_out, miss.doubt, miss.resources)
    pod = prospect.steps[setback.turn].new
    nodes = prospect.view.scene.nodes.values()
    for resource in pod.requests if nodes else ():
        if not any(resource in node.allocatable for node in nodes):
            return Finding(f"no node offers {resource}", _unset(change, resource))
    for key, value in dig(pod.spec, "nodeSelector", default={}).items() if nodes else ():
        if not any(node.labels.get(key) == value for node in nodes):
            cause = f"nodeSelector {key}={value} matches no node"
            return Finding(cause, "correct it or label a node")
    near = diagnosis.replicas[-1].nearest_miss
    if near is None:
        return Finding(f"{pod.name} fits no node: the cluster has none", "add a node")

    rivals = [rival for rival, _ in setback.landings[setback.turn :]]
    race = f" if waiting pod {rivals[0].name} lands first" if rivals else ""
    lead = min(diagnosis.objections, key=lambda objection: bool(objection.miss.resources))
    if lead.rule.name != node_resources.NAME or not lead.miss.resources:
        cause = f"{pod.name} fits no node{race}: {lead.miss.cause}"
        return Finding(cause, lead.miss.way_out, False, lead.miss.resources)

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
        cause, "free some or add a node", False, lead.miss.resources, predicate=predicate, lack=lack
    )


def moves(setback: Setback) -> tuple[Move, ...]:
    """Return the landings that lead to a setback."""
    return tuple(
        Move(pod.key.namespace, pod.name, node.name, waiting=index >= setback.turn)
        for index, (pod, node) in enumerate(setback.landings)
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
