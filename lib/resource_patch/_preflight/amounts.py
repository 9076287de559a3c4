"""The amounts in a template, and a pod as it would be with others."""

from __future__ import annotations

from collections.abc import Mapping

from .._kube.objects import Obj, Side, Slot, amounts_of, dig, named
from .._kube.units import count, from_count
from .._quantity import Quantity

Amounts = Mapping[Slot, int]
"""In the scheduler's units."""


def can_overcommit(resource: str) -> bool:
    """Report whether a request may be below its limit."""
    return resource in ("cpu", "memory", "ephemeral-storage")


def asked(pod: Obj, slot: Slot) -> int:
    """Return an amount of a pod or template; a missing request is its limit, and otherwise 0."""
    amounts = amounts_of(pod)
    amount = amounts.get(slot, amounts.get(slot._replace(side="limits")))
    return count(slot.resource, amount) if amount else 0


def with_amounts(pod: Obj, template: Obj, amounts: Amounts) -> Obj:
    """Return an admitted pod as it would be if its template had these amounts instead."""
    containers = [dict(container) for container in pod["spec"]["containers"]]
    for slot, amount in amounts.items():
        container = named(containers, slot.container)
        if container is None:
            continue
        written = dig(
            named(template["spec"]["containers"], slot.container), "resources", default={}
        )
        resources = container["resources"] = dict(container.get("resources") or {})
        other: Side = "limits" if slot.side == "requests" else "requests"
        sides: list[Side] = [slot.side]
        if slot._replace(side=other) not in amounts and _follows(slot, amount, written, other):
            sides.append(other)
        for side in sides:
            text = str(from_count(slot.resource, amount))
            resources[side] = {**dig(resources, side, default={}), slot.resource: text}
    return {**pod, "spec": {**pod["spec"], "containers": containers}}


def _follows(slot: Slot, amount: int, written: Obj, other: Side) -> bool:
    """Report whether the other side of an amount has to move with it."""
    text = dig(written, other, slot.resource)
    if not can_overcommit(slot.resource):
        return True
    if text is None:
        return other == "requests"
    present = count(slot.resource, Quantity(text))
    return present < amount if other == "limits" else present > amount
