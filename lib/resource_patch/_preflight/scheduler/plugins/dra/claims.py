"""What a claim asks for, and which devices answer it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping

from ....._kube.objects import Obj, dig
from ..taint_toleration import tolerates
from .errors import Aborted, Unsupported
from .inventory import Device

Evaluate = Callable[[str, str, Obj], bool]
"""Takes a CEL expression, a driver's name and a device."""

_REQUEST_FIELDS = {
    *("name", "deviceClassName", "selectors", "allocationMode", "count", "adminAccess"),
    "tolerations",
}
_DEVICE_FIELDS = {
    *("name", "attributes", "capacity", "consumesCounters", "taints"),
    *("nodeName", "nodeSelector", "allNodes"),
}


@dataclasses.dataclass(eq=False)
class Need:
    """A request, or one alternative of a request that has `firstAvailable`."""

    claim: str
    name: str
    count: int | None
    """None for all the devices that match."""
    is_admin: bool
    selectors: list[tuple[str, str]]
    """Whose each is, and its expression; the class's come first."""
    tolerations: list[Obj]
    constraints: list[tuple[int, str]]
    """The index and the attribute of each `matchAttribute` that applies."""
    evaluate: Evaluate
    _verdicts: dict[Device, bool | Exception] = dataclasses.field(
        default_factory=dict[Device, bool | Exception]
    )

    def __str__(self) -> str:
        return f"claim {self.claim} request {self.name}"

    def verdict(self, device: Device) -> bool | Exception:
        """Return whether the selectors pick a device, or what to raise if the search meets it."""
        if device not in self._verdicts:
            try:
                self._verdicts[device] = self._selects(device)
            except (Aborted, Unsupported) as error:
                self._verdicts[device] = error
        return self._verdicts[device]

    def untolerated(self, device: Device) -> list[Obj]:
        """Return the taints that keep this request from a device."""
        return [taint for taint in device.taints if not tolerates(self.tolerations, taint)]

    def _selects(self, device: Device) -> bool:
        for owner, expression in self.selectors:
            try:
                if not self.evaluate(expression, device.id[0], device.spec):
                    return False
            except Aborted as error:
                raise Aborted(f"{self}: {owner}selector fails: {error}") from error
            except Unsupported as error:
                raise Unsupported(f"{self}: {error}") from error
        _reject_unknown(device.spec, _DEVICE_FIELDS, f"device {device.id[2]}")
        if any(taint.get("mayNotApply") for taint in self.untolerated(device)):
            raise Unsupported("a DeviceTaintRule that selects by class or by CEL is not supported")
        return True


Request = list[Need]
"""A request's alternatives, the preferred one first."""


def read_requests(
    claim: str, spec: Obj, classes: Mapping[str, Obj], evaluate: Evaluate
) -> list[Request]:
    """Read the spec of a ResourceClaim.

    Raises:
        Aborted: if it names a DeviceClass that does not exist.
        Unsupported: if it has a field that we do not know.
    """
    constraints: list[Obj] = dig(spec, "devices", "constraints", default=[])
    for constraint in constraints:
        _reject_unknown(constraint, {"requests", "matchAttribute"}, f"claim {claim}")

    def read(parent: str, name: str, body: Obj) -> Need:
        label = f"claim {claim} request {name}"
        _reject_unknown(body, _REQUEST_FIELDS, label)
        mode = body.get("allocationMode", "ExactCount")
        if mode not in ("ExactCount", "All"):
            raise Unsupported(f"{label} uses the unsupported allocationMode {mode}")
        class_name = body["deviceClassName"]
        if class_name not in classes:
            raise Aborted(f"{label}: DeviceClass {class_name} does not exist")
        owners = ((f"DeviceClass {class_name}'s ", classes[class_name].get("spec", {})), ("", body))
        selectors: list[tuple[str, str]] = []
        for owner, holder in owners:
            for selector in dig(holder, "selectors", default=()):
                _reject_unknown(selector, {"cel"}, label)
                selectors.append((owner, selector["cel"]["expression"]))
        return Need(
            claim,
            name,
            count=None if mode == "All" else body.get("count", 1),
            is_admin=bool(body.get("adminAccess")),
            selectors=selectors,
            tolerations=dig(body, "tolerations", default=[]),
            constraints=[
                (index, constraint["matchAttribute"])
                for index, constraint in enumerate(constraints)
                if not constraint.get("requests") or {parent, name} & {*constraint["requests"]}
            ],
            evaluate=evaluate,
        )

    requests: list[Request] = []
    for request in dig(spec, "devices", "requests", default=()):
        name = request["name"]
        _reject_unknown(request, {"name", "exactly", "firstAvailable"}, f"claim {claim}")
        alternatives = {
            f"{name}/{x['name']}": x for x in dig(request, "firstAvailable", default=())
        }
        bodies: dict[str, Obj] = alternatives or {name: request["exactly"]}
        requests.append([read(name, full_name, body) for full_name, body in bodies.items()])
    return requests


def _reject_unknown(obj: Obj, known: set[str], label: str) -> None:
    for field, value in obj.items():
        if field not in known and value:
            raise Unsupported(f"{label} uses the unsupported field {field}")
