"""Read an amount as an operator types it, and refuse what is probably a mistake."""

from __future__ import annotations

import re

from .._errors import Refusal
from .._kube.resources import HUGEPAGES, check_pages, is_extended
from .._kube.units import count, from_count, is_bytes
from .._quantity import Quantity
from .._text import quote

Typed = Quantity | str | int | float | None
"""An amount as it may be given; None and blank text mean that it is unset."""

_MAX_LENGTH = 64
_SMALLEST_BYTES = 4 * 2**20
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060"), " ")
_AMOUNT = re.compile(r"([-+]?)([0-9][0-9.,_' ]*|[.,][0-9]+) *(.*)")
_EXPONENT = re.compile(r"[eE][-+]?([0-9]+)")
_CORES = re.compile(r"(v?cpu|v?core)s?", re.IGNORECASE)
_MILLICORES = re.compile(r"m(illi)?[ -]?(cpu|core)s?", re.IGNORECASE)
_BYTES = re.compile(r"([kmgtpe])(i)?b?", re.IGNORECASE | re.ASCII)
_KUBERNETES_SUFFIX = re.compile(r"[KMGTPE]i|[numkMGTPE]|")


class _Mistake(Exception):
    """What is wrong with a value, and the likely fix."""


def read_amount(resource: str, typed: object, label: str) -> Quantity | None:
    """Return what was typed, rounded up as Kubernetes counts it, or None if it is unset.

    Raises:
        Refusal: naming `label`, the value and the likely fix.
    """
    try:
        amount = _read(resource, typed)
    except _Mistake as mistake:
        problem, fix = mistake.args
        raise Refusal(f"{label} {quote(typed)} {problem}", fix) from None
    if amount is not None:
        check_pages(resource, amount, label)
    return amount


def _read(resource: str, typed: object) -> Quantity | None:
    if typed is None:
        return None
    if isinstance(typed, bool) or not isinstance(typed, Quantity | str | int | float):
        raise _unreadable(resource)
    if isinstance(typed, int) and typed.bit_length() > 64:
        raise _out_of_range(resource)
    text = " ".join(str(typed).translate(_INVISIBLE).split())
    if not text:
        return None
    match = _AMOUNT.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise _unreadable(resource)
    sign, digits, unit = match.groups()
    number = _number(digits.strip(), unit)
    if sign == "-" and Quantity(number):
        raise _Mistake("is negative", f"write {number}{unit}, or unset it")

    if isinstance(typed, Quantity):
        amount = typed
    elif exponent := _EXPONENT.fullmatch(unit):
        if len(exponent[1].lstrip("0")) > 2:
            raise _out_of_range(resource)
        amount = Quantity(number + unit)
    else:
        amount = Quantity(number + _suffix(resource, number, unit))
    return _in_range(resource, amount, number, unit)


def _number(digits: str, unit: str) -> str:
    """Return the number with a decimal point, and no other mark."""
    if re.fullmatch(r"[0-9]*\.?[0-9]*", digits):
        return digits
    plain = re.sub(r"[,_' ]", "", digits)
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", digits):
        either = f"write {plain}{unit} or {digits.replace(',', '.')}{unit}"
        raise _Mistake("has an ambiguous comma", either)
    if re.fullmatch(r"[0-9]*,[0-9]+", digits):
        return digits.replace(",", ".")
    if re.fullmatch(r"[0-9]{1,3}([,_' ][0-9]{3})+(\.[0-9]+)?", digits):
        raise _Mistake("has its digits in groups", f"write {plain}{unit}")
    raise _Mistake("is not one number", "write digits with at most one decimal point")


def _suffix(resource: str, number: str, unit: str) -> str:
    """Return Kubernetes' suffix for a unit."""
    if resource == "cpu":
        return _cpu_suffix(number, unit)
    if _KUBERNETES_SUFFIX.fullmatch(unit):
        return unit
    if not is_bytes(resource):
        if unit.lower().removesuffix("s") == resource.rpartition("/")[2].lower():  # "2 GPUs"
            return ""
        raise _unreadable(resource)
    if unit.lower() in ("b", "byte", "bytes"):
        return ""
    letter = unit[0].upper()
    if letter not in "KMGTPE":
        raise _unreadable(resource)
    decimal = letter.replace("K", "k")
    known = _BYTES.fullmatch(unit)
    if known and len(unit) > 1:
        return f"{letter}i" if known[2] else decimal
    problem = "could be decimal or binary" if known else "has an unknown unit"
    raise _Mistake(problem, f"write {number}{decimal} or {number}{letter}i")


def _cpu_suffix(number: str, unit: str) -> str:
    if unit in ("", "m", "u", "n", "k"):
        return unit
    if _CORES.fullmatch(unit):
        return ""
    if _MILLICORES.fullmatch(unit):
        return "m"
    if unit == "%":
        share = from_count("cpu", Quantity(f"{number}e-2").ceil_milli())
        raise _Mistake("is a percentage", f"for that share of one core write {share}")
    if unit == "M":
        raise _Mistake("means millions of cores", f"for millicores write {number}m")
    if _BYTES.fullmatch(unit):
        raise _Mistake("has a memory unit", "give cores, such as 2, or millicores, such as 500m")
    raise _unreadable("cpu")


def _in_range(resource: str, amount: Quantity, number: str, unit: str) -> Quantity:
    counted = count(resource, amount)
    if counted >= 2**63 - 1:
        raise _out_of_range(resource)
    if is_extended(resource) and not amount.is_whole():
        raise _Mistake("is not whole", f"{resource} comes in whole numbers, such as {counted}")
    if is_bytes(resource) and not resource.startswith(HUGEPAGES) and 0 < counted < _SMALLEST_BYTES:
        problem = "is in thousandths of a byte" if unit == "m" else "is below 4Mi"
        meant = "Mi" if Quantity(number) >= Quantity("32" if unit == "" else "4") else "Gi"
        is_plausible = Quantity(number + meant).ceil_units() in range(_SMALLEST_BYTES, 2**37)
        raise _Mistake(problem, f"did you mean {number}{meant}?" if is_plausible else "give more")
    return amount if resource != "cpu" and amount.is_whole() else from_count(resource, counted)


def _example(resource: str) -> str:
    return "500m or 2" if resource == "cpu" else "512Mi or 2Gi" if is_bytes(resource) else "1"


def _unreadable(resource: str) -> _Mistake:
    return _Mistake("is not an amount", f"write one like {_example(resource)}")


def _out_of_range(resource: str) -> _Mistake:
    return _Mistake("is out of range", f"write an amount like {_example(resource)}")
