"""A ResourceQuota on claims or devices, which keeps a pod's claims from being created."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ....._kube.objects import name_of
from ....._quantity import Quantity
from ....._reasons import Reason
from ....._reasons.dra import DeviceClaim, DevicePhrase
from ...model import Pod
from . import extended
from .claim_tracker import Assignment, owning_pod
from .read_cluster import Objects, template_specs
from .search import MAX_DEVICES

if TYPE_CHECKING:
    from . import types

_CLAIMS = "count/resourceclaims.resource.k8s.io"
_DEVICES = ".deviceclass.resource.k8s.io/devices"
_FOR_EXTENDED = "resource.kubernetes.io/extended-resource-claim"

Charge = collections.Counter[str]


class Quotas:
    """The quotas that bear on our new pods' claims, and what each old pod gives back."""

    def __init__(self, objects: Objects, new: Pod, old: Sequence[Pod]) -> None:
        self._serving = extended.classes_by_resource(objects.classes)
        self._templated = self._with_aliases(template_specs(objects, new.manifest).values())
        self._templated += self._of_pod(new)
        self._refunds = collections.defaultdict(
            Charge, {pod.name: self._of_pod(pod) for pod in old}
        )
        for claim in objects.claims:
            if claim["metadata"]["namespace"] == new.key.namespace:
                # What the scheduler claims for an extended resource is charged to the pod already.
                is_charged = _FOR_EXTENDED in claim["metadata"].get("annotations", ())
                charge = _charge_of if is_charged else self._with_aliases
                self._refunds[owning_pod(claim) or ""] += charge([claim["spec"]])
        keys = self._charge(tuple(new.requests.items()))
        self.quotas = [
            each
            for each in objects.quotas
            if not (each["spec"].get("scopes") or each["spec"].get("scopeSelector"))
            and any(key in keys for key in each["spec"].get("hard", ()))
        ]

    def exceeded(self, earlier: Sequence[Assignment], step: Assignment) -> Reason | None:
        """Name the quota that has no room for a step's claims, if there is one."""
        for quota in self.quotas:
            for key, text in quota["spec"].get("hard", {}).items():
                used = Quantity(quota["status"].get("used", {}).get(key, "0")).ceil_units()
                used += sum(self._charge(each.amounts)[key] for each in earlier)
                used -= sum(self._refunds[name][key] for name in step.gone)
                needed, left = self._charge(step.amounts)[key], Quantity(text).ceil_units() - used
                if needed > max(left, 0):
                    of_class = DevicePhrase.OF_CLASS(
                        name=key.removesuffix(_DEVICES).removeprefix("requests.")
                    )
                    things = DevicePhrase.CLAIMS() if key == _CLAIMS else of_class
                    return DeviceClaim.QUOTA(
                        quota=name_of(quota), left=max(left, 0), needed=needed, things=things
                    )
        return None

    def _charge(self, amounts: extended.Amounts) -> Charge:
        claim = extended.claim_for(amounts, self._serving)
        return self._templated + _charge_of([claim] if claim["devices"].get("requests") else [])

    def _of_pod(self, pod: Pod) -> Charge:
        """Return what a pod itself is charged under the keys that our claims are charged under."""
        charges = ((f"requests.{resource}", n) for resource, n in pod.requests.items())
        return Charge({key: n for key, n in charges if key in self._templated})

    def _with_aliases(self, specs: Iterable[types.ClaimSpec]) -> Charge:
        """The devices of a class that serves an extended resource count as that resource too."""
        total = _charge_of(specs)
        for resource, name in self._serving.items():
            for alias in (resource, extended.IMPLICIT_PREFIX + name):
                total[f"requests.{alias}"] = total[name + _DEVICES]
        return +total


def _charge_of(specs: Iterable[types.ClaimSpec]) -> Charge:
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
