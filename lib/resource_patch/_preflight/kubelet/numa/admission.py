"""The topology manager's admission, on a node whose free amounts are known."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...._kube.units import is_bytes
from ...._reasons.kubelet import KubeletPhrase
from ...finding import Uncertain
from .demand import Demand
from .topology import Amounts, Table, Topology

MAX_CASES = 5000
"""How many ways of choosing zones, or of sharing them, we go through before we give up."""
MAX_STEPS = 50_000
"""The limit for a whole simulation, in which the cases of its pods and containers multiply."""

Mask = tuple[int, ...]
"""Some zones, by index."""


class Effort:
    """Bounds the work of one simulation."""

    def __init__(self, check_time: Callable[[], None]) -> None:
        self._check_time = check_time
        self._steps = 0

    def spend(self, steps: int) -> None:
        """Raise `Uncertain` if that many more steps are too many."""
        self._check_time()
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise Uncertain(KubeletPhrase.TOO_MANY_PLACEMENTS())


class Misalignment(NamedTuple):
    """What could not be aligned, and what it had to choose from."""

    demand: Demand
    room: Table


def widths(topology: Topology, demand: Demand) -> dict[str, int]:
    """Return how many zones each resource may use: the fewest that would do on an empty node."""
    if topology.single_zone:
        return {resource: 1 for resource, _ in demand.amounts}
    fewest: dict[str, int] = {}
    for resource, amount in demand.amounts:
        sizes = sorted(topology.size[topology.resources.index(resource)], reverse=True)
        enough = (n for n, total in enumerate(itertools.accumulate(sizes), 1) if total >= amount)
        fewest[resource] = next(enough, len(sizes))
    # Memory and huge pages have one manager, which looks for zones that hold them all.
    memory = demand._replace(amounts=tuple(item for item in demand.amounts if is_bytes(item[0])))
    if len(memory.amounts) > 1:
        zones = len(topology.size[0])
        together = (
            width
            for width in range(1, zones)
            if any(holds(topology, topology.size, m, memory) for m in masks_of(zones, width))
        )
        fewest.update(dict.fromkeys(dict(memory.amounts), next(together, zones)))
    return fewest


def masks_of(zones: int, width: int) -> list[Mask]:
    """Return every choice of that many zones."""
    if math.comb(zones, width) > MAX_CASES:
        raise Uncertain(KubeletPhrase.TOO_MANY_MASKS())
    return list(itertools.combinations(range(zones), width))


def preferred_masks(topology: Topology, demand: Demand) -> list[Mask]:
    """Return the zones that all the managers could agree on, whatever is free."""
    width, *others = set(widths(topology, demand).values())
    return [] if others else masks_of(len(topology.size[0]), width)


def holds(topology: Topology, room: Table, mask: Mask, demand: Demand) -> bool:
    """Report whether some zones have room for a demand, taken together."""
    return all(
        sum(room[topology.resources.index(resource)][zone] for zone in mask) >= amount
        for resource, amount in demand.amounts
    )


def shares(
    topology: Topology, room: Table, mask: Mask, demand: Demand, effort: Effort
) -> Iterator[Table]:
    """Yield every way in which a demand could be spread over some zones."""
    wanted = dict(demand.amounts)
    ways = [
        list(itertools.islice(_splits(name, wanted.get(name, 0), row, mask), MAX_CASES + 1))
        for name, row in zip(topology.resources, room, strict=True)
    ]
    if math.prod(map(len, ways)) > MAX_CASES:
        raise Uncertain(KubeletPhrase.SPREAD_UNKNOWN())
    effort.spend(1 + math.prod(map(len, ways)))
    return itertools.product(*ways)


def _splits(resource: str, amount: int, room: Amounts, mask: Mask) -> Iterator[Amounts]:
    if not mask:
        if not amount:
            yield (0,) * len(room)
        return
    zone, rest = mask[0], mask[1:]
    grain = 1000 if resource == "cpu" and amount % 1000 == 0 else 1
    least = max(amount - sum(room[other] for other in rest), 0)
    for here in range(-(-least // grain) * grain, min(amount, room[zone]) + 1, grain):
        for split in _splits(resource, amount - here, room, rest):
            yield (*split[:zone], here, *split[zone + 1 :])


def plus(table: Table, other: Table, sign: int = 1) -> Table:
    """Add or subtract two tables."""
    rows = zip(table, other, strict=True)
    return tuple(tuple(a + sign * b for a, b in zip(*pair, strict=True)) for pair in rows)


def admit(
    topology: Topology, free: Table, demands: Sequence[Demand], effort: Effort, *, is_last: bool
) -> set[Table | Misalignment]:
    """Return what could be left free after a pod, and the rejections that it could meet.

    With `is_last`, what is left free is not worked out to the end.
    """
    outcomes: set[Table | Misalignment] = set()
    # The room includes what init containers have finished with; the second table is that part.
    states = {(free, plus(free, free, -1))}
    for index, demand in enumerate(demands):
        is_final = is_last and index == len(demands) - 1
        following: set[tuple[Table, Table]] = set()
        for room, reusable in states:
            effort.spend(1)
            masks = _choices(topology, room, reusable, demand, is_final)
            if not masks:
                outcomes.add(Misalignment(demand, _within_reach(topology, room, reusable)))
            elif is_final:
                following.add((room, reusable))
                continue
            for mask in masks:
                for share in shares(topology, room, mask, demand, effort):
                    following.add(_after(room, reusable, share, demand))
        states = following
    return outcomes | {plus(room, reusable, -1) for room, reusable in states}


def _choices(
    topology: Topology, room: Table, reusable: Table, demand: Demand, is_final: bool
) -> list[Mask]:
    # CPUs and devices that an init container had tie the next container to their zones.
    tied = {
        zone
        for resource, _ in demand.amounts
        if not is_bytes(resource)
        for zone, amount in enumerate(reusable[topology.resources.index(resource)])
        if amount
    }
    masks = [
        mask
        for mask in preferred_masks(topology, demand)
        if tied.issubset(mask) and holds(topology, room, mask, demand)
    ]
    if not masks or len(masks[0]) == 1:
        return masks[:1]
    # Memory that spans zones shares them only with memory that spans the very same ones.
    rows = [index for index, resource in enumerate(topology.resources) if is_bytes(resource)]
    if any(is_bytes(resource) for resource, _ in demand.amounts) and not (
        is_final
        and any(
            all(room[row][zone] == topology.allocatable[row][zone] for row in rows for zone in mask)
            for mask in masks
        )
    ):
        raise Uncertain(KubeletPhrase.MEMORY_WOULD_SPAN())
    # Among several zones, the choice also depends on the kubelet's policy options.
    return masks


def _after(room: Table, reusable: Table, share: Table, demand: Demand) -> tuple[Table, Table]:
    rows = [list(zip(*pair, strict=True)) for pair in zip(reusable, share, strict=True)]
    if demand.ends:
        return room, tuple(tuple(max(had, got) for had, got in row) for row in rows)
    return plus(room, share, -1), tuple(tuple(max(had - got, 0) for had, got in r) for r in rows)


def _within_reach(topology: Topology, room: Table, reusable: Table) -> Table:
    """For a message: blank the zones that an init container's share has ruled out."""
    return tuple(
        row
        if is_bytes(resource) or not any(left)
        else tuple(amount if tie else 0 for amount, tie in zip(row, left, strict=True))
        for resource, row, left in zip(topology.resources, room, reusable, strict=True)
    )
