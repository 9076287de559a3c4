"""Follow our pods as they leave and reach one node, for every zone that the old ones could hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...._kube.objects import is_finished, name_of
from ...._kube.units import is_bytes
from ...._reasons.kubelet import KubeletPhrase
from ...finding import Uncertain
from .admission import Effort, Misalignment, admit, holds, plus, preferred_masks, shares
from .demand import Demand, demands_of
from .topology import Table, Topology

if TYPE_CHECKING:
    from ...._kube import types as k8s


class Arrival(NamedTuple):
    """A new pod comes to the node, after these old pods have gone."""

    demands: tuple[Demand, ...]
    gone: frozenset[str]
    is_ours: bool = True


def rejections(
    topology: Topology,
    scope: str,
    old: Sequence[k8s.Pod],
    arrivals: Sequence[Arrival],
    effort: Effort,
) -> list[Misalignment]:
    """Return how the last arrival is rejected, or nothing if it is always admitted.

    Raises:
        Uncertain: if it could go either way.
    """
    holders = [pod for pod in old if not is_finished(pod)]
    try:
        attributions = _attributions(topology, scope, holders, arrivals, effort)
        outcomes = _outcomes(topology, attributions, arrivals, effort)
    except Uncertain:
        if rejected := _never_fits(topology, holders, arrivals[-1]):
            return rejected
        if not _fits_anyway(topology, arrivals):
            raise
        return []
    rejected = [outcome for outcome in outcomes if isinstance(outcome, Misalignment)]
    if not outcomes or 0 < len(rejected) < len(outcomes):
        raise Uncertain(KubeletPhrase.ZONES_UNKNOWN())
    return rejected


def _outcomes(
    topology: Topology,
    attributions: set[tuple[Table, ...]],
    arrivals: Sequence[Arrival],
    effort: Effort,
) -> set[Table | Misalignment]:
    cases = {(topology.available, releases) for releases in attributions}
    for arrival in arrivals[:-1]:
        cases = {
            (plus(free, releases[0]) if isinstance(left, Misalignment) else left, releases[1:])
            for free, releases in cases
            for left in admit(
                topology, plus(free, releases[0]), arrival.demands, effort, is_last=False
            )
            # The rollout never gets past a pod of ours that is rejected.
            if not (arrival.is_ours and isinstance(left, Misalignment))
        }
    return {
        outcome
        for free, releases in cases
        for outcome in admit(
            topology, plus(free, releases[0]), arrivals[-1].demands, effort, is_last=True
        )
    }


def _attributions(
    topology: Topology,
    scope: str,
    old: Sequence[k8s.Pod],
    arrivals: Sequence[Arrival],
    effort: Effort,
) -> set[tuple[Table, ...]]:
    """Return what could be released before each arrival.

    An old pod was aligned too, and can hold only what its zones report as in use.
    """
    nothing = plus(topology.available, topology.available, -1)
    cases = {(plus(topology.allocatable, topology.available, -1), (nothing,) * len(arrivals))}
    for pod in old:
        when = next((i for i, arrival in enumerate(arrivals) if name_of(pod) in arrival.gone), None)
        before = cases
        for aligned, held in _holdings(topology, scope, pod):
            masks = preferred_masks(topology, aligned)
            spans = masks and len(masks[0]) > 1 and any(is_bytes(name) for name, _ in held.amounts)
            if spans and when is None:
                raise Uncertain(KubeletPhrase.MEMORY_SPANS())
            cases = {
                (
                    plus(in_use, share, -1),
                    tuple(plus(x, share) if i == when else x for i, x in enumerate(releases)),
                )
                for in_use, releases in cases
                for mask in masks
                for share in shares(topology, in_use, mask, held, effort)
            }
        if pod["status"].get("phase") != "Running":
            cases = cases | before  # The exporter may not have seen it yet.
    if not cases:
        raise Uncertain(KubeletPhrase.UNACCOUNTED())
    return {releases for _, releases in cases}


def _holdings(topology: Topology, scope: str, pod: k8s.Pod) -> list[tuple[Demand, Demand]]:
    """Pair each aligned demand with the part that an exporter counts: the running containers."""
    running = _running(topology, pod)
    if scope == "container" or not running:
        return [(demand, demand) for demand in running]
    held = tuple((name, _total(running, name)) for name in topology.resources)
    aligned = next(iter(demands_of(pod, scope, topology.resources)))
    return [(aligned, Demand("", tuple(item for item in held if item[1])))]


def _running(topology: Topology, pod: k8s.Pod) -> list[Demand]:
    return [each for each in demands_of(pod, "container", topology.resources) if not each.ends]


def _total(demands: Sequence[Demand], resource: str) -> int:
    return sum(dict(demand.amounts).get(resource, 0) for demand in demands)


def _never_fits(topology: Topology, old: Sequence[k8s.Pod], arrival: Arrival) -> list[Misalignment]:
    """Find a demand that would not fit even if every zone got back all that the old pods hold."""
    gone = [each for pod in old if name_of(pod) in arrival.gone for each in _running(topology, pod)]
    rows = zip(topology.resources, topology.available, topology.allocatable, strict=True)
    room = tuple(
        tuple(min(now + _total(gone, name), most) for now, most in zip(free, full, strict=True))
        for name, free, full in rows
    )
    return [
        Misalignment(demand, room)
        for demand in arrival.demands
        if not any(
            holds(topology, room, mask, demand) for mask in preferred_masks(topology, demand)
        )
    ][:1]


def _fits_anyway(topology: Topology, arrivals: Sequence[Arrival]) -> bool:
    """Report whether a single demand fits even if the old pods free nothing."""
    if len(arrivals) > 1 or len(arrivals[0].demands) > 1:
        return False
    demand = next(iter(arrivals[0].demands))
    masks = preferred_masks(topology, demand)
    may_span = not any(is_bytes(name) for name, _ in demand.amounts)
    return any(
        (may_span or topology.single_zone) and holds(topology, topology.available, mask, demand)
        for mask in masks
    )
