"""LimitRanges: the defaults that they fill in, and which one a pod breaks.

The server's refusal does not name the LimitRange, and says nothing about other amounts.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from ..._kube.objects import CHARM, Obj, Side, Slot, dig, name_of
from ..._kube.pod_totals import all_containers, milli, pod_total
from ..._quantity import Quantity
from ..._reasons import Common
from ..change import Change
from ..finding import Finding, name_for


class Breach(NamedTuple):
    """One bound that a container, or the whole pod, does not keep."""

    limit_range: str
    container: str | None
    side: Side
    resource: str
    amount: int | None
    """In thousandths; None if it is not set."""
    bound: str
    """`min`, `max`, `maxLimitRequestRatio` or `default`."""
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


def fill_defaults(container: Obj, limit_ranges: Iterable[Obj]) -> None:
    """Give a container the default for each amount that it lacks."""
    resources = container.setdefault("resources", {})
    for _, item in _items(limit_ranges, "Container"):
        for side, key in (("limits", "default"), ("requests", "defaultRequest")):
            if item.get(key):
                resources[side] = {**item[key], **dig(resources, side, default={})}


def breaches(pod: Obj, limit_ranges: Sequence[Obj]) -> Iterator[Breach]:
    """Yield what a pod breaks, once its defaults are filled in."""
    for name, item in _items(limit_ranges, "Container"):
        for container in all_containers(pod):
            requests, limits = (
                {
                    key: milli(text)
                    for key, text in dig(container, "resources", side, default={}).items()
                }
                for side in ("requests", "limits")
            )
            for resource, default in dig(item, "default", default={}).items():
                if requests.get(resource, 0) > milli(default) == limits.get(resource):
                    where = (name, container["name"], "requests", resource)
                    yield Breach(*where, requests[resource], "default", default)
            yield from _check(name, item, container["name"], requests, limits)
    for name, item in _items(limit_ranges, "Pod"):
        requests, limits = (
            pod_total({"spec": pod["spec"]}, side, overhead=False)
            for side in ("requests", "limits")
        )
        yield from _check(name, item, None, requests, limits)


def _items(limit_ranges: Iterable[Obj], kind: str) -> Iterator[tuple[str, Obj]]:
    for limit_range in limit_ranges:
        for item in dig(limit_range, "spec", "limits", default=()):
            if item["type"] == kind:
                yield name_of(limit_range), item


def _check(
    name: str,
    item: Obj,
    container: str | None,
    requests: Mapping[str, int],
    limits: Mapping[str, int],
) -> Iterator[Breach]:
    def breach(side: Side, resource: str, bound: str) -> Breach:
        amount = (requests if side == "requests" else limits).get(resource)
        return Breach(name, container, side, resource, amount, bound, item[bound][resource])

    for resource, text in dig(item, "min", default={}).items():
        if requests.get(resource, -1) < milli(text):
            yield breach("requests", resource, "min")
        elif limits.get(resource, milli(text)) < milli(text):
            yield breach("limits", resource, "min")
    for resource, text in dig(item, "max", default={}).items():
        if resource not in limits or limits[resource] > milli(text):
            yield breach("limits", resource, "max")
        elif requests.get(resource, 0) > milli(text):
            yield breach("requests", resource, "max")
    for resource, text in dig(item, "maxLimitRequestRatio", default={}).items():
        if not requests.get(resource) or not limits.get(resource):
            side: Side = "limits" if requests.get(resource) else "requests"
            yield breach(side, resource, "maxLimitRequestRatio")._replace(amount=None)
        elif Fraction(limits[resource], requests[resource]) > Fraction(milli(text), 1000):
            yield breach("limits", resource, "maxLimitRequestRatio")


def describe(breach: Breach, change: Change, pod: Obj) -> Finding:
    """Name the amount, the LimitRange and its bound."""
    kind = breach.side[:-1]
    holder = breach.container or "the pod"
    source = f"LimitRange {breach.limit_range}"
    slot = Slot(holder, breach.side, breach.resource)
    option = name_for(change, slot) if slot in change.options else "it"
    if breach.amount is None:
        cause = f"{source} needs a {breach.resource} {kind} on {holder}"
        return Finding(
            Common.VERBATIM(
                cause=cause,
                way_out=f"set {option}" if slot in change.options else "give it a default",
            )
        )

    written = (
        dig(container, "resources", breach.side, breach.resource)
        for container in all_containers(pod)
        if container["name"] == breach.container
    )
    amount = next(written, None) or Quantity(f"{breach.amount}m")
    ratio = milli(breach.value) / 1000
    predicate = {
        "min": f"is below the minimum {breach.value} of {source}",
        "max": f"is above the maximum {breach.value} of {source}",
        "default": f"is above the default limit {breach.value} of {source}",
        "maxLimitRequestRatio": f"is over {ratio:g} times its request, against {source}",
    }[breach.bound]
    is_ours = breach.container not in (None, CHARM, "charm-init")
    whose = "" if is_ours and slot in change.options else f" of {holder}"
    cause = f"{breach.resource} {kind} {amount}{whose} {predicate}"
    if breach.container in (CHARM, "charm-init"):
        return Finding(Common.VERBATIM(cause=cause, way_out="change the LimitRange"))
    if not breach.is_too_large:
        return Finding(Common.VERBATIM(cause=cause, way_out=f"raise {option}"))
    if breach.container is None:
        predicate = f"puts the pod over the {breach.bound} of {source}"
    return Finding(
        Common.VERBATIM(cause=cause, way_out=f"lower {option}"),
        False,
        (breach.resource,),
        breach.side,
        predicate,
    )
