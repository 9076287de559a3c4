"""LimitRanges: the defaults that they fill in, and which one a pod breaks.

The server's refusal does not name the LimitRange, and says nothing about other amounts.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..._kube.objects import CHARM, SIDES, Side, Slot, name_of, named, resources_of
from ..._kube.pod_totals import all_containers, milli, pod_total
from ..._kube.units import count
from ..._quantity import Quantity
from ..._reasons.admission import AmountAdvice, AmountPhrase, LimitRange
from ..change import Change
from ..finding import Finding
from .namespace import NamespaceLimits

if TYPE_CHECKING:
    from ..._kube import types as k8s
    from .. import types

_Bound = Literal["min", "max", "maxLimitRequestRatio", "default"]
_PREDICATES = {
    "min": AmountPhrase.BELOW_MIN,
    "max": AmountPhrase.ABOVE_MAX,
    "default": AmountPhrase.ABOVE_DEFAULT,
    "maxLimitRequestRatio": AmountPhrase.ABOVE_RATIO,
}


class Breach(NamedTuple):
    """One bound that a container, or the whole pod, does not keep."""

    limit_range: str
    container: str | None
    side: Side
    resource: str
    amount: int | None
    """In thousandths; None if it is not set."""
    bound: _Bound
    value: str

    @property
    def is_too_large(self) -> bool:
        """Whether a smaller amount on this side would keep the bound."""
        return self.amount is not None and self.bound != "min"

    def is_excess(self, tried: Iterable[Slot]) -> bool:
        """Report whether lowering these slots further could cure it."""
        if self.bound == "maxLimitRequestRatio":
            return any(slot[1:] == ("limits", self.resource) for slot in tried)
        return self.is_too_large


def set_defaults(container: k8s.Container, limit_ranges: Sequence[types.LimitRange]) -> None:
    """Copy a container's limits to its missing requests, then fill in the namespace's defaults."""
    limits = dict(resources_of(container, "limits"))
    requests = limits | resources_of(container, "requests")
    for _, item in _items(limit_ranges, "Container"):
        requests = (item.get("defaultRequest") or {}) | requests
        limits = (item.get("default") or {}) | limits
    container["resources"] = {
        **container.get("resources", {}),
        "requests": requests,
        "limits": limits,
    }


def minimum(limit_ranges: Sequence[types.LimitRange], resource: str) -> int:
    """Return the least that a container may ask for, in the scheduler's units."""
    items = _items(limit_ranges, "Container")
    texts = (item.get("min", {}).get(resource, "0") for _, item in items)
    return count(resource, max(map(Quantity, texts), default=Quantity("0")))


def findings(change: Change, pod: k8s.Pod, limits: NamespaceLimits) -> list[Finding]:
    """Name each LimitRange that a pod breaks."""
    return [_describe(breach, change, pod) for breach in breaches(pod, limits.limit_ranges())]


def breaches(pod: k8s.Pod, limit_ranges: Sequence[types.LimitRange]) -> Iterator[Breach]:
    """Yield what a pod breaks, once its defaults are filled in."""
    for name, item in _items(limit_ranges, "Container"):
        for container in all_containers(pod):
            requests, limits = (
                {key: milli(text) for key, text in resources_of(container, side).items()}
                for side in SIDES
            )
            yield from _check(name, item, container["name"], requests, limits)
    for name, item in _items(limit_ranges, "Pod"):
        totals = (pod_total({**pod, "status": {}}, side, overhead=False) for side in SIDES)
        yield from _check(name, item, None, *totals)


def _items(
    limit_ranges: Iterable[types.LimitRange], kind: str
) -> Iterator[tuple[str, types.LimitRangeItem]]:
    for limit_range in limit_ranges:
        for item in limit_range["spec"].get("limits") or ():
            if item["type"] == kind:
                yield name_of(limit_range), item


def _check(
    name: str,
    item: types.LimitRangeItem,
    container: str | None,
    requests: Mapping[str, int],
    limits: Mapping[str, int],
) -> Iterator[Breach]:
    def breach(side: Side, resource: str, bound: _Bound) -> Breach:
        amount = (requests if side == "requests" else limits).get(resource)
        bounds: k8s.ResourceList = item.get(bound) or {}
        return Breach(name, container, side, resource, amount, bound, bounds[resource])

    for resource, text in item.get("default", {}).items():
        if requests.get(resource, 0) > milli(text) == limits.get(resource):
            yield breach("requests", resource, "default")
    for resource, text in item.get("min", {}).items():
        if requests.get(resource, -1) < milli(text):
            yield breach("requests", resource, "min")
        elif limits.get(resource, milli(text)) < milli(text):
            yield breach("limits", resource, "min")
    for resource, text in item.get("max", {}).items():
        if resource not in limits or limits[resource] > milli(text):
            yield breach("limits", resource, "max")
        elif requests.get(resource, 0) > milli(text):
            yield breach("requests", resource, "max")
    for resource, text in item.get("maxLimitRequestRatio", {}).items():
        if not requests.get(resource) or not limits.get(resource):
            side: Side = "limits" if requests.get(resource) else "requests"
            yield breach(side, resource, "maxLimitRequestRatio")._replace(amount=None)
        elif Fraction(limits[resource], requests[resource]) > Fraction(milli(text), 1000):
            yield breach("limits", resource, "maxLimitRequestRatio")


def _describe(breach: Breach, change: Change, pod: k8s.Pod) -> Finding:
    name, resource, kind = breach.limit_range, breach.resource, breach.side[:-1]
    holder = breach.container or AmountPhrase.THE(noun="pod")
    option = change.options.get(Slot(breach.container or "", breach.side, resource))
    if breach.amount is None:
        reason = LimitRange.NEEDS_AMOUNT(name=name, resource=resource, kind=kind, holder=holder)
        return Finding(reason.advising(AmountAdvice.SET(option=option) if option else None))

    container = named(all_containers(pod), breach.container or "")
    amount = (
        resources_of(container, breach.side)[resource]
        if container
        else Quantity(f"{breach.amount}m")
    )
    is_ratio = breach.bound == "maxLimitRequestRatio"
    value = f"{milli(breach.value) / 1000:g}" if is_ratio else breach.value
    predicate = _PREDICATES[breach.bound](value=value, name=name)
    reason = LimitRange.BROKEN_BY(
        resource=resource, kind=kind, amount=amount, holder=holder, predicate=predicate
    )
    if breach.container in (CHARM, "charm-init"):
        return Finding(reason)
    if option:
        reason = LimitRange.BROKEN(resource=resource, kind=kind, amount=amount, predicate=predicate)
    if not breach.is_too_large:
        return Finding(reason.advising(AmountAdvice.RAISE(option=option or AmountPhrase.IT())))
    if breach.container is None:
        predicate = AmountPhrase.POD_OVER(bound=breach.bound, name=name)
    reason = reason.advising(AmountAdvice.LOWER(option=option or AmountPhrase.IT()))
    return Finding(reason, False, (resource,), breach.side, predicate)
