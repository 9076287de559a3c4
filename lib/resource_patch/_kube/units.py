"""How Kubernetes counts each resource, and how amounts are written for people."""

from __future__ import annotations

from .._quantity import Quantity


def is_bytes(resource: str) -> bool:
    """Report whether a resource is measured in bytes."""
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def count(resource: str, amount: Quantity) -> int:
    """Return an amount as the scheduler counts it: cpu in millicores, the rest in whole units."""
    return amount.ceil_milli() if resource == "cpu" else amount.ceil_units()


def from_count(resource: str, counted: int) -> Quantity:
    """Return the quantity that `count` would give this number for, in its shorter spelling."""
    if resource == "cpu":
        return Quantity(f"{counted}m")
    in_decimal = Quantity(str(counted))
    if not is_bytes(resource) or counted % 1024 or abs(counted) >= 2**63:
        return in_decimal
    return min(Quantity(f"{counted // 1024}Ki"), in_decimal, key=lambda amount: len(str(amount)))


def grain(resource: str) -> int:
    """Return the smallest step of a counted amount: a page of hugepages, and otherwise 1."""
    size = resource.removeprefix("hugepages-")
    return Quantity(size).ceil_units() if size != resource else 1


def same_amount(resource: str, one: Quantity | None, other: Quantity | None) -> bool:
    """Report whether two amounts give a container the same: `0.9Gi` and `966367642` do."""
    if one is None or other is None:
        return one is other
    return count(resource, one) == count(resource, other)


def as_typed(resource: str, amount: Quantity) -> str:
    """Return exactly this amount, as it was probably typed: `0.9Gi`, not `966367641600m`."""
    spellings = [str(amount)]
    if is_bytes(resource) and not amount.is_whole():
        for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti"), 1):
            spellings.append(f"{float(amount.as_decimal()) / 1024**power:.6g}{unit}")
    exact = (text for text in spellings if "e" not in text and Quantity(text) == amount)
    return min(exact, key=len, default=spellings[0])


def legible(resource: str, amount: Quantity, *, unlike: int | None = None) -> str:
    """Return an amount as it was typed, or else rounded down if that is too long to read."""
    text = as_typed(resource, amount)
    return text if len(text) <= 7 else for_people(resource, count(resource, amount), unlike=unlike)


def for_people(resource: str, counted: int, *, unlike: int | None = None) -> str:
    """Format a counted amount, rounded down, so that typing it back never asks for more.

    If it would read the same as the different amount `unlike`, it is given exactly.
    """
    shown = _in_binary_units(resource, counted)
    if shown is None or (
        unlike not in (None, counted) and shown == _in_binary_units(resource, unlike or 0)
    ):
        return str(from_count(resource, counted))
    hundredths, prefix = shown
    return f"{hundredths / 100:g} {prefix}B"


def rounded_down(resource: str, counted: int) -> int:
    """Return the amount that `for_people` shows, as a count."""
    shown = _in_binary_units(resource, counted)
    return count(resource, Quantity(f"{shown[0] / 100:g}{shown[1]}")) if shown else counted


def _in_binary_units(resource: str, counted: int) -> tuple[int, str] | None:
    """Return an amount of bytes in hundredths of a prefix such as `Gi`, and that prefix."""
    if not is_bytes(resource) or not 1024 <= counted < 2**63:
        return None
    # Only messages need bitmath, and every hook loads this module.
    import bitmath  # pyright: ignore[reportMissingTypeStubs]

    # bitmath works in floats, so it only picks the unit.
    unit = str(bitmath.Byte(counted).best_prefix(bitmath.NIST).unit)  # pyright: ignore
    return counted * 100 // 1024 ** ("KMGTPE".index(unit[0]) + 1), unit[:2]
