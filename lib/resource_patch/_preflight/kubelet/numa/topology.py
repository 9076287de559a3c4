"""Read a NodeResourceTopology: v1alpha1 or v1alpha2."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...._kube.objects import Json
from ...._kube.units import count, is_bytes
from ...._quantity import Quantity
from ...._reasons.kubelet import KubeletPhrase
from ...finding import Uncertain

Amounts = tuple[int, ...]
"""One resource, zone by zone."""
Table = tuple[Amounts, ...]
"""The amounts of each of `Topology.resources`."""

_POLICIES = {
    "None": "none",
    "BestEffort": "best-effort",
    "Restricted": "restricted",
    "SingleNUMANode": "single-numa-node",
}
_LEGACY = re.compile(rf"({'|'.join(_POLICIES)})(?:(Container|Pod)Level)?")


class Topology(NamedTuple):
    """A node whose kubelet can reject a pod."""

    single_zone: bool
    """True for the policy `single-numa-node`, false for `restricted`."""
    scope: str | None
    """`container`, `pod`, or None if the object leaves it open."""
    resources: tuple[str, ...]
    """Those that the kubelet pins."""
    size: Table
    """The amounts from which the kubelet works out the fewest zones that a request needs."""
    allocatable: Table
    available: Table


def read_topology(obj: Json) -> Topology | None:
    """Return a node's zones, or None if its policy admits every pod.

    Raises:
        Uncertain: if the policy is unknown, or can reject and has no sound zones.
    """
    try:
        policy, scope = _settings(obj)
        if policy in ("none", "best-effort"):
            return None
        zones = _zones(obj)
    except (AttributeError, KeyError, TypeError) as error:
        raise Uncertain(KubeletPhrase.BAD_FIELD()) from error
    resources = _pinned(zones)
    size, allocatable, available = (
        tuple(tuple(zone.get(name, (0, 0, 0))[column] for zone in zones) for name in resources)
        for column in range(3)
    )
    return Topology(policy == "single-numa-node", scope, resources, size, allocatable, available)


def pinned_resources(obj: Json) -> tuple[str, ...]:
    """Return what a node's kubelet pins, whatever its policy; a malformed object gives none."""
    try:
        return _pinned(_zones(obj))
    except (AttributeError, KeyError, TypeError, Uncertain):
        return ()


def _pinned(zones: list[dict[str, tuple[int, int, int]]]) -> tuple[str, ...]:
    # An exporter reports cpu and memory as allocatable only where their managers pin them.
    return tuple(sorted({name for zone in zones for name, row in zone.items() if row[1]}))


def _settings(obj: Json) -> tuple[str, str | None]:
    attributes = {entry["name"]: entry["value"] for entry in obj.get("attributes") or ()}
    policy, scope = attributes.get("topologyManagerPolicy"), attributes.get("topologyManagerScope")
    legacy = [str(name) for name in obj.get("topologyPolicies") or ()]
    match = _LEGACY.fullmatch(legacy[0]) if legacy else None
    if match and match[2]:
        scope = scope or match[2].lower()
    if policy is not None:
        scope = scope or "container"
    elif legacy:
        policy = _POLICIES[match[1]] if match else legacy[0]
    else:
        policy = "none"
    if policy not in _POLICIES.values():
        raise Uncertain(KubeletPhrase.BAD_VALUE(field="policy", value=policy))
    if scope not in ("container", "pod", None) and policy in ("restricted", "single-numa-node"):
        raise Uncertain(KubeletPhrase.BAD_VALUE(field="scope", value=scope))
    return policy, scope


def _zones(obj: Json) -> list[dict[str, tuple[int, int, int]]]:
    """Return the NUMA zones in the kubelet's order; sockets and the like are left out."""
    by_number: dict[int, dict[str, tuple[int, int, int]]] = {}
    for zone in obj.get("zones") or ():
        if zone["type"] != "Node":
            continue
        match = re.fullmatch(r"node-([0-9]{1,4})", zone["name"])
        if match is None or int(match[1]) in by_number:
            raise Uncertain(KubeletPhrase.BAD_ZONE(name=zone["name"]))
        entries: list[Json] = zone.get("resources") or []
        by_number[int(match[1])] = {entry["name"]: _row(entry) for entry in entries}
    if not by_number:
        raise Uncertain(KubeletPhrase.NO_ZONES())
    return [by_number[number] for number in sorted(by_number)]


def _row(entry: Json) -> tuple[int, int, int]:
    name = entry["name"]
    try:
        capacity, allocatable, available = (
            count(name, Quantity(str(entry[field])))
            for field in ("capacity", "allocatable", "available")
        )
    except ValueError as error:
        raise Uncertain(KubeletPhrase.BAD_AMOUNT(error=error)) from error
    if not 0 <= available <= allocatable <= capacity:
        raise Uncertain(KubeletPhrase.CONTRADICTION(resource=name))
    # The memory manager goes by what is allocatable, and the other managers by what exists.
    return allocatable if is_bytes(name) else capacity, allocatable, available
