"""Show by counting that no course of a rollout can strand a pod, so that none has to be tried.

Each argument here is sufficient but not necessary: where it fails, the search decides.
"""

import collections
import dataclasses
import math
from collections.abc import Sequence

from ..rollout_order import Step
from .filters import View
from .model import Node, Pod
from .node_groups import Groups, has_wide_domain
from .pending_pods import PendingPods
from .plugins import pod_topology_spread as spread


def has_spare_places(
    view: View, steps: Sequence[Step], groups: Groups, pending: PendingPods
) -> bool:
    """Report whether each replica has more places than all the other pods could take."""
    # A plugin that tells nodes apart, as for devices, may allow fewer pods than there is room for.
    only_room = not any(item.filter.twin for item in view.shared)
    with view.usage.freeing() as stack:
        for index, step in enumerate(steps):
            stack.enter_context(view.usage.freeing(*step.deleted))
            waiting = pending.at(index)
            nodes_needed = index + 1 + len(waiting)
            places_needed = index + 1 + _places_taken(view, step.new, waiting)
            for node in groups.steady:
                if view.assess(step.new, node) is None:
                    nodes_needed -= 1
                    is_counted = only_room and not view.usage.marks_of(step.new)
                    places_needed -= view.places(step.new, node) if is_counted else 1
                    if min(nodes_needed, places_needed) <= 0:
                        break
            else:
                return False
    return True


def spread_leaves_room(view: View, steps: Sequence[Step], pending: PendingPods) -> bool:
    """Report whether topology spread, over hosts or zones or both, always allows a node with room.

    A node turns our pod away only once it holds so many of ours: for lack of room, or by the skew
    over hosts. Some zone always passes the skew over zones, and holds no more than its share. So
    if its nodes need more than that share between them to all turn the pod away, one will not.
    """
    pod, usage = steps[0].new, view.usage
    constraints = spread.constraints_of(pod)
    if not constraints or not _only_room_matters_besides(view, steps, constraints):
        return False
    zones = [item for item in constraints if has_wide_domain(view, item.term.topology_key)]
    hosts = [item for item in constraints if item not in zones]
    nodes = spread.eligible_nodes(pod, constraints[0], constraints, usage)
    mark = spread.mark(constraints[0])
    before = {item: spread.by_domain(item, nodes, usage) for item in constraints}
    if max(len(zones), len(hosts)) > 1 or any(len(before[c]) < c.min_domains for c in constraints):
        return False

    counted = [
        step.leaving for step in steps if step.leaving and mark in usage.marks_of(step.leaving)
    ]
    # With a skew of 1, an even spread stays even, so the domain that a pod has left is allowed.
    names = {node.name for node in nodes}
    is_one_for_one = all(step.deleted == (step.leaving,) for step in steps)
    is_closed = is_one_for_one and sum(old.node in names for old in counted) == len(steps)
    even = {
        item: max(counts.values()) - 1  # The most that its domain holds when a pod is scheduled.
        for item, counts in before.items()
        if is_closed and item.max_skew == 1 and max(counts.values()) - min(counts.values()) <= 1
    }
    largest = _largest(pod, counted)
    taken = _places_taken(view, largest, pending.at(0))
    others = view._replace(shared=[item for item in view.shared if item.plugin.name != spread.NAME])
    with usage.freeing(*counted):
        base = {node.name: usage.count(mark, node) for node in nodes}
        places = {node.name: _places(others, largest, node) for node in nodes}
    most = sum(base.values()) + len(steps) - 1

    for step in steps:
        full_at = {
            node.name: base[node.name]
            + (0 if view.fixed.assess(step.new, node) else places[node.name])
            for node in nodes
        }
        home = step.leaving.node if step.leaving else ""
        if hosts and len(even) == len(constraints) and full_at[home] - taken > even[hosts[0]]:
            continue
        # Without zones, the emptiest host passes the skew, so it can only be full.
        emptiest = 0 if zones or taken else min(full_at.values())
        skewed_at = emptiest + hosts[0].max_skew if hosts else math.inf
        key = zones[0].term.topology_key if zones else ""
        needed: dict[str, float] = collections.defaultdict(float)
        for node in nodes:
            closed_at = max(base[node.name], min(full_at[node.name], skewed_at))
            needed[node.labels.get(key, "")] += closed_at
        if zones and zones[0] in even:
            is_spare = needed[usage.nodes[home].labels[key]] - taken > even[zones[0]]
        else:
            is_spare = min(needed.values()) - taken > most // len(needed)
        if not is_spare:
            return False
    return True


def _only_room_matters_besides(
    view: View, steps: Sequence[Step], constraints: Sequence[spread.Constraint]
) -> bool:
    """Report whether the constraints count the same pods, and no other plugin looks past a node."""
    usage, marks = view.usage, view.usage.marks_of(steps[0].new)
    counting = {(c.term.selector, c.honors_affinity, c.honors_taints) for c in constraints}
    filters = [item.filter for item in view.shared if item.plugin.name != spread.NAME]
    return (
        usage.has_all_nodes
        and usage.scope != "none"
        and not view.any_node_can_strand
        and len(counting) == 1
        and spread.mark(constraints[0]) in marks
        and all(item.local and not (item.twin or item.spreads) for item in filters)
        and not any(has_wide_domain(view, key) for item in filters for key in item.topology)
        and all(usage.marks_of(step.new) == marks for step in steps)
        and all(
            usage.marks_of(step.leaving).keys() <= marks.keys() for step in steps if step.leaving
        )
    )


def _largest(pod: Pod, old: Sequence[Pod]) -> Pod:
    """Return the pod at a size that covers the old ones, since a node may hold a mix."""
    requests = dict(pod.requests)
    for resource, amount in (entry for each in old for entry in each.requests.items()):
        requests[resource] = max(requests.get(resource, 0), amount)
    return dataclasses.replace(pod, requests=requests)


def _places(view: View, pod: Pod, node: Node) -> int:
    """Return how many such pods a node surely takes, leaving the fixed plugins aside."""
    if not view.usage.is_read(node) or view.assess_shared(pod, node):
        return 0
    with view.usage.placing(pod, node):
        takes_another = view.assess_shared(pod, node) is None
    return view.places(pod, node) if takes_another else 1


def _places_taken(view: View, pod: Pod, waiting: Sequence[Pod]) -> float:
    """Return the most places for our pod that the waiting pods could use up."""
    counts_volumes = any(item.filter.places for item in view.shared)
    total = 0
    for other in waiting:
        if view.usage.marks_of(other) or (counts_volumes and other.spec.get("volumes")):
            return math.inf
        shares = (-(-other.requests.get(key, 0) // amount) for key, amount in pod.requests.items())
        total += max([1, *shares])
    return total
