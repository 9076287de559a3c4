"""Kubernetes' rules for resource names, and for one container's requests and limits."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._errors import Refusal
from .._quantity import Quantity
from .._reasons.spec import Resource, SpellingAdvice
from .._text import nearest
from .objects import Slot
from .units import count, from_count, grain

STANDARD = ("cpu", "memory", "ephemeral-storage")
GPU = "nvidia.com/gpu"
HUGEPAGES = "hugepages-"
SMALLEST_BYTES = 4 * 2**20
"""Less memory or storage than this is taken for a mistake, such as a missing unit."""
SMALLEST_MEMORY_LIMIT = 13 * 2**20
"""runc 1.1 copies itself into a container's cgroup, and often fails at 12Mi. crun needs 256Ki."""

# Most hooks never use these patterns, so they are not compiled at import.
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_QUALIFIED = rf"(?a){_DNS_LABEL}(\.{_DNS_LABEL})*/[A-Za-z0-9]([-\w.]{{0,61}}[A-Za-z0-9])?"
_PAGE_SIZE = r"(?ai)hugepages-([1-9][0-9]{0,8})([kmg])ib?"
_MAX_DOMAIN = 253 - len("requests.")  # A quota's key for the resource must be a valid name too.
_NICKNAMES = {"gpu": GPU, "gpus": GPU, "mem": "memory", "ram": "memory", "cores": "cpu"}


def is_extended(resource: str) -> bool:
    """Report whether a resource comes from outside Kubernetes, as a GPU does."""
    return "/" in resource and "kubernetes.io/" not in resource


def needs_equal_limit(resource: str) -> bool:
    """Report whether Kubernetes forbids a request for this resource to differ from its limit."""
    return is_extended(resource) or resource.startswith(HUGEPAGES)


def read_name(typed: object) -> str:
    """Return a resource's name as nodes spell it, or raise `Refusal`."""
    name = typed.strip() if isinstance(typed, str) else ""
    if name in STANDARD:
        return name
    if page := re.fullmatch(_PAGE_SIZE, name):
        return f"{HUGEPAGES}{Quantity(f'{page[1]}{page[2].upper()}i')}"
    if "/" in name:
        domain = name.partition("/")[0]
        is_valid = len(domain) <= _MAX_DOMAIN and re.fullmatch(_QUALIFIED, name)
        if is_valid and not name.startswith("requests."):
            return name
        raise Refusal(Resource.INVALID_NAME(name=name))
    if name.lower().startswith("hugepages"):
        raise Refusal(Resource.NO_PAGE_SIZE(name=name))
    likely = _NICKNAMES.get(name.lower()) or nearest(name, STANDARD)
    advice = SpellingAdvice.DID_YOU_MEAN(likely=likely) if likely else None
    raise Refusal(Resource.UNKNOWN(name=typed).advising(advice))


def read_name_in(place: str, typed: object) -> str:
    """As `read_name`, with a refusal that says in which option or override the name stands."""
    try:
        return read_name(typed)
    except Refusal as refusal:
        raise refusal.within(place) from None


def check_pairs(amounts: Mapping[Slot, Quantity], labels: Mapping[Slot, str]) -> None:
    """Raise `Refusal` where a request does not go with its limit. `labels` name the slots."""
    for slot, request in amounts.items():
        if slot.side != "requests":
            continue
        resource, limit_slot = slot.resource, slot._replace(side="limits")
        limit = amounts.get(limit_slot)
        asked = f"{labels.get(slot, slot)} {request}"
        allowed = f"{labels.get(limit_slot, limit_slot)} {limit}"
        allowed = allowed.removeprefix(asked.partition(": ")[0] + ": ")  # Name an option once.
        if needs_equal_limit(resource) and limit is None:
            raise Refusal(Resource.NEEDS_LIMIT(request=asked, resource=resource))
        if needs_equal_limit(resource) and request != limit:
            raise Refusal(Resource.UNEQUAL(request=asked, limit=allowed, resource=resource))
        if limit is not None and count(resource, request) > count(resource, limit):
            raise Refusal(Resource.ABOVE_LIMIT(request=asked, limit=allowed))


def check_pages(resource: str, amount: Quantity, label: str) -> None:
    """Raise `Refusal` unless an amount of hugepages is a whole number of pages."""
    page = grain(resource)
    pages, rest = divmod(amount.ceil_units(), page)
    if rest:
        above = from_count(resource, (pages + 1) * page)
        raise Refusal(
            Resource.PART_OF_A_PAGE(label=label, amount=amount, resource=resource, above=above)
        )
