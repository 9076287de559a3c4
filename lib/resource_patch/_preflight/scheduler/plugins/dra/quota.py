"""A ResourceQuota on claims or devices, which keeps a pod's claims from being created."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence

from ....._kube.objects import Obj, dig, name_of
from ....._quantity import Quantity
from .search import MAX_DEVICES

_CLAIMS = "count/resourceclaims.resource.k8s.io"
_DEVICES = ".deviceclass.resource.k8s.io/devices"

Charge = collections.Counter[str]


def charge_of(specs: Iterable[Obj]) -> Charge:
    """Return what some claims count for; a request counts for the most that it could get."""
    total = Charge()
    for spec in specs:
        total[_CLAIMS] += 1
        for request in dig(spec, "devices", "requests", default=()):
            most = Charge()
            for body in filter(None, request.get("firstAvailable") or [request.get("exactly")]):
                count = MAX_DEVICES if body.get("allocationMode") == "All" else body.get("count", 1)
                most |= Charge({body["deviceClassName"] + _DEVICES: count})
            total += most
    return total


def bounds_claims(quota: Obj) -> bool:
    """Report whether a quota has a say over claims; one with scopes is about pods."""
    spec = quota["spec"]
    keys = dig(spec, "hard", default=())
    scoped = spec.get("scopes") or spec.get("scopeSelector")
    return not scoped and any(key == _CLAIMS or key.endswith(_DEVICES) for key in keys)


def exceeded(
    quotas: Sequence[Obj], new: Charge, pods: int, refunds: Iterable[Mapping[str, int]]
) -> str | None:
    """Name the quota that has no room for the claims of that many new pods, if there is one."""
    refunded = sum(map(Charge, refunds), Charge())
    for quota in quotas:
        for key, text in dig(quota, "spec", "hard", default={}).items():
            if not new[key]:
                continue
            used = Quantity(dig(quota, "status", "used", key, default="0")).ceil_units()
            left = Quantity(text).ceil_units() - used + refunded[key] - new[key] * (pods - 1)
            if new[key] > left:
                what = "claims" if key == _CLAIMS else f"{key.removesuffix(_DEVICES)} devices"
                return f"ResourceQuota {name_of(quota)} leaves {max(left, 0)} of {new[key]} {what}"
    return None
