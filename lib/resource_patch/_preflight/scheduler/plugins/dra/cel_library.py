"""Kubernetes' `quantity` and `semver` functions for CEL.

The engine has no custom types, so each value is a map of one entry: its kind, and a canonical
text. CEL's own `==` then compares by value, and its `<` fails, as both do in Kubernetes.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from ....._quantity import Quantity
from ....._text import quote

Value = dict[str, str]

QUANTITY = "<quantity>"
SEMVER = "<semver>"
UNSUPPORTED = "unsupported: "
"""Starts the message of an error that is ours, and that Kubernetes might not share."""
MIXED_EQUALITY = "no such overload: a version or quantity equals only its own type"

_NUMBER = r"0|[1-9][0-9]*"
_LABEL = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"(?P<canonical>({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_LABEL}(?:\.{_LABEL})*))?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
# The spellings that Kubernetes is sure to keep as an int64; it calls no others integers.
_PLAIN_INTEGER = re.compile(
    r"[+-]?(?:[0-9]{1,18}[kMGTPE]?|[0-9]{1,11}Ki|[0-9]{1,8}Mi|[0-9]{1,5}Gi|[0-9]{1,2}Ti)"
)
_INT64 = range(-(2**63), 2**63)


class Overload(NamedTuple):
    """One signature of a function. `value` stands for a quantity or a version."""

    name: str
    is_method: bool
    parameters: tuple[str, ...]
    result: str
    run: Callable[..., Any]


class Library:
    """The functions, and what they remember of how quantities were spelled."""

    def __init__(self) -> None:
        self._oddly_spelled: set[Quantity] = set()

    def overloads(self) -> list[Overload]:
        """Return every signature."""
        one, two, text = ("value",), ("value", "value"), ("string",)
        add, sub = (functools.partial(self._sum, subtract=each) for each in (False, True))
        return [
            Overload("quantity", False, text, "value", self.quantity),
            Overload("isQuantity", False, text, "bool", _succeeds(Quantity)),
            Overload("sign", False, one, "int", _sign),
            Overload("isInteger", True, one, "bool", self._is_integer),
            Overload("asInteger", True, one, "int", self._as_integer),
            Overload("asApproximateFloat", True, one, "double", _as_float),
            *(
                Overload(name, True, ("value", other), "value", run)
                for name, run in (("add", add), ("sub", sub))
                for other in ("value", "int")
            ),
            *(
                Overload(name, False, parameters, result, run)
                for name, result, run in (
                    ("semver", "value", semver),
                    ("isSemver", "bool", _succeeds(semver)),
                )
                for parameters in (text, ("string", "bool"))
            ),
            Overload("major", True, one, "int", _version_part(0)),
            Overload("minor", True, one, "int", _version_part(1)),
            Overload("patch", True, one, "int", _version_part(2)),
            Overload("compareTo", True, two, "int", _compare),
            Overload("isGreaterThan", True, two, "bool", _is_greater),
            Overload("isLessThan", True, two, "bool", _is_less),
        ]

    def quantity(self, text: str) -> Value:
        """Return a quantity as a CEL value."""
        return self._wrap(Quantity(text), odd=not _PLAIN_INTEGER.fullmatch(text))

    def _wrap(self, amount: Quantity, *, odd: bool) -> Value:
        if odd:
            self._oddly_spelled.add(amount)
        return {QUANTITY: str(Quantity(f"{amount.as_decimal():e}"))}

    def _sum(self, value: Value, other: Value | int, *, subtract: bool) -> Value:
        first, second = _amount(value), _amount(other)
        if max(abs(first.as_decimal().adjusted()), abs(second.as_decimal().adjusted())) > 100:
            raise ValueError(f"{UNSUPPORTED}a sum of over 100 digits")
        odd = not self._oddly_spelled.isdisjoint((first, second))
        return self._wrap(first - second if subtract else first + second, odd=odd)

    def _is_integer(self, value: Value) -> bool:
        amount = _amount(value)
        if not amount.is_whole() or amount.ceil_units() not in _INT64:
            return False
        if amount in self._oddly_spelled:
            raise ValueError(f"{UNSUPPORTED}isInteger or asInteger of a spelling such as 1.5Gi")
        return True

    def _as_integer(self, value: Value) -> int:
        if not self._is_integer(value):
            raise ValueError("cannot convert value to integer")
        return _amount(value).ceil_units()


def semver(text: str, normalize: bool = False) -> Value:
    """Return a version as a CEL value, without its build metadata, which no comparison reads."""
    match = _SEMVER.fullmatch(_normalized(text) if normalize else text)
    if match is None or any(int(part[:21]) >= 2**64 for part in match.group(2, 3, 4)):
        raise ValueError(f"{quote(text)} is not a semantic version")
    return {SEMVER: match["canonical"]}


def equals(left: object, right: object) -> bool:
    """Compare as Kubernetes does, where `version == "1.0.0"` is an error and not just false."""
    if _kind(left) not in (None, _kind(right)):
        raise ValueError(MIXED_EQUALITY)
    return left == right and isinstance(left, bool) == isinstance(right, bool)


def _kind(value: object) -> str | None:
    entries = cast("Value", value) if isinstance(value, dict) else {}
    return next((kind for kind in (QUANTITY, SEMVER) if kind in entries), None)


def _text_of(value: Value, kind: str) -> str:
    if kind not in value:
        raise ValueError(f"no such overload: expected a {kind[1:-1]}")
    return value[kind]


def _succeeds(read: Callable[..., object]) -> Callable[..., bool]:
    def check(*arguments: object) -> bool:
        try:
            read(*arguments)
        except ValueError:
            return False
        return True

    return check


def _amount(value: Value | int) -> Quantity:
    return Quantity(str(value) if isinstance(value, int) else _text_of(value, QUANTITY))


def _sign(value: Value) -> int:
    return int(_amount(value).as_decimal().compare(0))


def _as_float(value: Value) -> float:
    return float(_amount(value).as_decimal())


def _normalized(text: str) -> str:
    parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join([*parts, "0", "0"][:3])


def _precedence(value: Value) -> tuple[Any, ...]:
    core, _, prerelease = _text_of(value, SEMVER).partition("-")
    # Numbers sort before words, and a release after all of its pre-releases.
    labels = [(0, len(x), x) if x.isdecimal() else (1, 0, x) for x in prerelease.split(".")]
    return (*map(int, core.split(".")), not prerelease, labels)


def _version_part(index: int) -> Callable[[Value], int]:
    return lambda value: _precedence(value)[index]


def _compare(value: Value, other: Value) -> int:
    if SEMVER not in value:
        return int(_amount(value).as_decimal().compare(_amount(other).as_decimal()))
    first, second = _precedence(value), _precedence(other)
    return (first > second) - (first < second)


def _is_greater(value: Value, other: Value) -> bool:
    return _compare(value, other) > 0


def _is_less(value: Value, other: Value) -> bool:
    return _compare(value, other) < 0
