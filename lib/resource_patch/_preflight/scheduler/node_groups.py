"""Sort nodes into groups within which the scheduler's choice makes no difference.

Our new pods are all one size. If the plugins only count room, any node of a group leaves the group
with room for one pod fewer, so the group is `pooled` and one choice stands for all. Otherwise a
group holds only nodes that are alike in every respect, and a node differs once a pod lands on it.
"""

import collections
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from ..rollout_order import Step
from .filters import View, is_open
from .model import Node


class Groups(NamedTuple):
    """The nodes that any replica might take."""

    members: Sequence[Sequence[Node]]
    pooled: bool
    steady: Sequence[Node]
    """Nodes that stay feasible for our pods until another pod lands on them."""


def group_nodes(view: View, steps: Sequence[Step], contested: Collection[str]) -> Groups:
    """Group the nodes. One that a waiting pod could take gets a group of its own."""
    usage = view.usage
    active = [item.filter for item in (*view.shared, *view.kubelet)]
    keys = sorted({key for item in active for key in item.topology})
    wide = [key for key in keys if has_wide_domain(view, key)]
    twins = [item.twin for item in active if item.twin]
    pooled = not (
        twins
        or any(item.spreads and not item.topology.issubset(wide) for item in active)
        or any(usage.marks_of(step.new) != usage.marks_of(steps[0].new) for step in steps)
    )
    homes = {step.leaving.node for step in steps if step.leaving}
    marks, new = usage.marks(), [step.new for step in steps]

    def places_by_preemption(node: Node) -> int:
        with usage.evicting(node, steps[0].new.priority):
            return min(view.places(steps[0].new, node), len(steps))

    def likeness(node: Node) -> Hashable:
        if node.name in homes or node.name in view.nominees:
            return node.name
        return (
            usage.has_evictable(node, steps[0].new.priority) and places_by_preemption(node),
            min(view.places(steps[0].new, node), len(steps)),
            usage.is_read(node),
            *(key in node.labels for key in keys),
            *(usage.count(mark, node) for mark in marks),
            *(twin(node, new) for twin in twins),
        )

    members: dict[Hashable, list[Node]] = collections.defaultdict(list)
    for node in usage.nodes.values():
        fixed = [view.fixed.assess(step.new, node) for step in steps]
        if any(map(is_open, fixed)):
            key = (
                tuple(found and found.finding.doubt for found in fixed),
                tuple(node.labels.get(key) for key in wide),
                node.name if node.name in contested else None if pooled else likeness(node),
            )
            members[key].append(node)
    steady: list[Node] = []
    if not wide and not view.any_node_can_strand and all(item.local for item in active):
        unsteadying = marks if any(item.spreads for item in active) else ()
        nodes = (node for group in members.values() for node in group)
        steady = [n for n in nodes if not any(usage.count(mark, n) for mark in unsteadying)]
    return Groups(list(members.values()), pooled, steady)


def has_wide_domain(view: View, key: str) -> bool:
    """Report whether two nodes share a value of this label."""
    values = [node.labels[key] for node in view.usage.nodes.values() if key in node.labels]
    return len(set(values)) < len(values)
