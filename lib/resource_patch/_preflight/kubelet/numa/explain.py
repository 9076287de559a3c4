"""Put the kubelet's rejection into words."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ...._kube.units import for_people
from ...._reasons.kubelet import KubeletPhrase, Numa
from ...finding import Finding
from .admission import Misalignment, holds, masks_of, widths
from .topology import Topology


def explain(topology: Topology, rejections: Sequence[Misalignment], node: str) -> Finding:
    """Name the amount in the way, and the most of it that one zone could hold."""
    demand = min(rejection.demand for rejection in rejections)
    rooms = [rejection.room for rejection in rejections if rejection.demand == demand]
    amounts = dict(demand.amounts)
    zones = len(topology.size[0])

    def most(resource: str, width: int, beside: Sequence[str] = ()) -> int:
        others = demand._replace(amounts=tuple((name, amounts[name]) for name in beside))
        row = topology.resources.index(resource)
        return max(
            (
                sum(room[row][zone] for zone in mask)
                for room, mask in itertools.product(rooms, masks_of(zones, width))
                if holds(topology, room, mask, others)
            ),
            default=0,
        )

    needed = widths(topology, demand)
    width = min(needed.values())
    # Blame what is short by itself; failing that, what is short in the zones that hold the rest.
    short = [name for name in amounts if most(name, width) < amounts[name]]
    resource = (
        short[0] if short else max(amounts, key=lambda name: most(name, width) > amounts[name])
    )
    beside = [] if short else [name for name in amounts if name != resource]

    where = KubeletPhrase.ONE_ZONE() if width == 1 else KubeletPhrase.ZONES(count=width)
    if beside:
        where = KubeletPhrase.BESIDE(zones=where, resources=", ".join(beside))
    asked, room = amounts[resource], most(resource, 1, beside if width == 1 else ())
    reason = Numa.NO_ZONE(
        resource=resource,
        amount=for_people(resource, asked, unlike=room),
        zones=where,
        room=for_people(resource, room),
        node=node,
    )
    # A little less cpu or memory would pass too, but only by no longer being pinned.
    searchable = () if resource in ("cpu", "memory") else (resource,)
    return Finding(reason, resources=searchable)
