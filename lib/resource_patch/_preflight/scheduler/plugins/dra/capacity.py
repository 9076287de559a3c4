"""Consumable capacity: how much of a device a request takes, and the shares that claims hold."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from ....._kube.objects import Json
from ....._quantity import Quantity

if TYPE_CHECKING:
    from . import types

DeviceId = tuple[str, str, str]
"""Driver, pool and device."""
Consumption = frozenset[tuple[str, Decimal]]


class Share(NamedTuple):
    """One of several allocations of a device."""

    device: DeviceId
    id: object
    consumption: Consumption


def read(amounts: Mapping[str, str]) -> Consumption:
    """Read the `consumedCapacity` of an allocation."""
    return frozenset((name, _exact(text)) for name, text in amounts.items())


def consumption(requests: Mapping[str, str], device: types.DeviceSpec) -> Consumption | None:
    """Return what a request would take of each capacity, or None if the device cannot serve it."""
    capacities = device.get("capacity", {})
    amounts = frozenset(
        (name, _rounded_up(requests.get(name), capacity)) for name, capacity in capacities.items()
    )
    return amounts if requests.keys() <= capacities.keys() and holds(device, [amounts]) else None


def holds(device: types.DeviceSpec, shares: Iterable[Consumption]) -> bool:
    """Report whether a device has the capacity for all of these together."""
    left = {name: _exact(entry["value"]) for name, entry in device.get("capacity", {}).items()}
    for name, amount in (item for share in shares for item in share if item[0] in left):
        left[name] -= amount
    return min(left.values(), default=0) >= 0


def _rounded_up(text: str | None, capacity: Json) -> Decimal:
    """Apply the capacity's `requestPolicy`. What it does not allow comes out as infinite."""
    policy: Json = capacity.get("requestPolicy", {})
    if text is None:
        return _exact(policy.get("default", capacity["value"]))
    amount, never = _exact(text), Decimal("Infinity")
    if values := policy.get("validValues"):
        return min((value for value in map(_exact, values) if value >= amount), default=never)
    bounds: Json = policy.get("validRange", {})
    least, step = _exact(bounds.get("min", "0")), _exact(bounds.get("step", "0"))
    amount = max(amount, least)
    if step:
        amount = least + math.ceil((amount - least) / step) * step
    return amount if "max" not in bounds or amount <= _exact(bounds["max"]) else never


def _exact(text: str) -> Decimal:
    return Quantity(text).as_decimal()
