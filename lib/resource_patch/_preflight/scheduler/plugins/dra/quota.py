"""A ResourceQuota on claims or devices, which keeps a pod's claims from being created."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from ....._kube.objects import name_of
from ....._quantity import Quantity
from ....._reasons import Reason
from ....._reasons.dra import DeviceClaim, DevicePhrase
from .search import MAX_DEVICES

if TYPE_CHECKING:
    from ....admission.types import ResourceQuota
    from . import types

_CLAIMS = "count/resourceclaims.resource.k8s.io"
_DEVICES = ".deviceclass.resource.k8s.io/devices"

Charge = collections.Counter[str]


def charge_of(specs: Iterable[types.ClaimSpec]) -> Charge:
    """Return what some claims count for; a request counts for the most that it could get."""
    total = Charge()
    for spec in specs:
        total[_CLAIMS] += 1
        for request in spec.get("devices", {}).get("requests", ()):
            most = Charge()
            for body in filter(None, request.get("firstAvailable") or [request.get("exactly")]):
                count = MAX_DEVICES if body.get("allocationMode") == "All" else body.get("count", 1)
                most |= Charge({body["deviceClassName"] + _DEVICES: count})
            total += most
    return total


def bounds_claims(quota: ResourceQuota) -> bool:
    """Report whether a quota has a say over claims; one with scopes is about pods."""
    spec = quota["spec"]
    keys = spec.get("hard", ())
    scoped = spec.get("scopes") or spec.get("scopeSelector")
    return not scoped and any(key == _CLAIMS or key.endswith(_DEVICES) for key in keys)


def exceeded(
    quotas: Sequence[ResourceQuota], new: Charge, pods: int, refunds: Iterable[Mapping[str, int]]
) -> Reason | None:
    """Name the quota that has no room for the claims of that many new pods, if there is one."""
    refunded = sum(map(Charge, refunds), Charge())
    for quota in quotas:
        for key, text in quota["spec"].get("hard", {}).items():
            if not new[key]:
                continue
            used = Quantity(quota["status"].get("used", {}).get(key, "0")).ceil_units()
            left = Quantity(text).ceil_units() - used + refunded[key] - new[key] * (pods - 1)
            if new[key] > left:
                of_class = DevicePhrase.OF_CLASS(name=key.removesuffix(_DEVICES))
                things = DevicePhrase.CLAIMS() if key == _CLAIMS else of_class
                return DeviceClaim.QUOTA(
                    quota=name_of(quota), left=max(left, 0), needed=new[key], things=things
                )
    return None
