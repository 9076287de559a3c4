"""The devices that ResourceSlices offer, by pool and by node."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import TYPE_CHECKING

from ....._kube.objects import Json
from ....._quantity import Quantity
from .capacity import DeviceId, Share

if TYPE_CHECKING:
    from ....._kube import types as k8s
    from . import types

Held = DeviceId | Share
"""A whole device that is allocated, or a share of one."""
NodeMatcher = Callable[["k8s.NodeSelector", str], bool]
"""Reports whether a NodeSelector picks the node of that name."""


@dataclasses.dataclass(eq=False)
class Counter:
    """Something that the partitions of a card share, such as its memory."""

    total: Decimal
    consumers: dict[DeviceId, Decimal] = dataclasses.field(default_factory=dict[DeviceId, Decimal])


@dataclasses.dataclass(eq=False)
class Device:
    """One entry of a ResourceSlice."""

    id: DeviceId
    spec: types.DeviceSpec
    reach: types.Reach
    """Holds the `nodeName`, `nodeSelector` or `allNodes` that applies to it."""
    consumes: dict[Counter, Decimal]
    taints: list[k8s.Taint]
    doubtful_taints: list[k8s.Taint]
    """Those of its taints that come from a rule which may not select it."""

    @property
    def is_shareable(self) -> bool:
        """Whether several requests can each have a share of its capacity."""
        return bool(self.spec.get("allowMultipleAllocations"))

    def attribute(self, name: str) -> str | None:
        """Return the type and value of a fully qualified attribute, for comparing."""
        attributes = self.spec.get("attributes", {})
        entry = attributes.get(name) or attributes.get(name.removeprefix(f"{self.id[0]}/"))
        return repr(entry) if entry else None


@dataclasses.dataclass(eq=False)
class Pool:
    """The newest generation of a pool."""

    name: str
    slices: list[list[Device]]
    is_complete: bool
    is_valid: bool
    """Whether its device names are unique and the counters that they consume exist."""
    is_local: bool
    """Whether it serves a single node."""
    spans_nodes: bool = False
    """Whether some of its slices are out of this node's reach."""


class Inventory:
    """Every pool of a cluster."""

    def __init__(
        self,
        slices: Iterable[types.ResourceSlice],
        taint_rules: Iterable[k8s.AnyObject],
        node_matches: NodeMatcher,
        version: Callable[[], str],
    ) -> None:
        self._node_matches = node_matches
        self._version = version
        self._taint_rules: list[Json] = [rule["spec"] for rule in taint_rules]
        self._specs: dict[tuple[str, str], list[types.SliceSpec]] = {}
        for spec in (each["spec"] for each in slices):
            known = self._specs.setdefault((spec["driver"], spec["pool"]["name"]), [])
            if known and _generation(spec) > _generation(known[0]):
                known.clear()
            if not known or _generation(spec) == _generation(known[0]):
                known.append(spec)
        self._by_node: dict[str | None, list[tuple[str, str]]] = {}
        for key, specs in self._specs.items():
            for node in {spec.get("nodeName") for spec in specs}:
                self._by_node.setdefault(node, []).append(key)
        self._pool = functools.cache(self._build)
        self._views: dict[str, list[Pool]] = {}

    def pools_on(self, node: str) -> list[Pool]:
        """Return the pools that a node can use, with only the devices that it can reach."""
        if node in self._views:
            return self._views[node]
        pools = self._views[node] = []
        for key in sorted({*self._by_node.get(node, ()), *self._by_node.get(None, ())}):
            pool = self._pool(key)
            near = [[d for d in devices if self.reaches(d.reach, node)] for devices in pool.slices]
            seen = [
                bool(devices) or self.reaches(spec, node)
                for devices, spec in zip(near, self._specs[key], strict=True)
            ]
            if any(seen):
                pools.append(dataclasses.replace(pool, slices=near, spans_nodes=not all(seen)))
        return pools

    def all_pools(self) -> list[Pool]:
        """Return every pool, whole."""
        return [self._pool(key) for key in self._specs]

    def is_all_local(self) -> bool:
        """Report whether no device can be reached from two nodes."""
        return None not in self._by_node

    def reaches(self, reach: types.Reach, node: str) -> bool:
        """Report whether a slice's or a device's choice of nodes includes this one."""
        if name := reach.get("nodeName"):
            return name == node
        if selector := reach.get("nodeSelector"):
            return self._node_matches(selector, node)
        return bool(reach.get("allNodes"))

    def _build(self, pool: tuple[str, str]) -> Pool:
        specs = self._specs[pool]
        own_sets = [_counter_sets(spec) for spec in specs]
        all_sets = {key: counter for sets in own_sets for key, counter in sets.items()}
        slices: list[list[Device]] = []
        is_valid = True
        for spec, sets in zip(specs, own_sets, strict=True):
            # 1.34 keeps counters in the slice of their devices; later versions, in another.
            counters = all_sets | sets
            slices.append([])
            for entry in spec.get("devices", ()):
                id_ = (*pool, entry["name"])
                amounts = _amounts(entry.get("consumesCounters"), "counterSet")
                is_valid &= amounts.keys() <= counters.keys()
                consumes = {counters[key]: n for key, n in amounts.items() if key in counters}
                for counter, amount in consumes.items():
                    counter.consumers[id_] = amount
                reach = entry if spec.get("perDeviceNodeSelection") else spec
                slices[-1].append(Device(id_, entry, reach, consumes, *self._taints(id_, entry)))
        ids = [device.id for devices in slices for device in devices]
        nodes = {spec.get("nodeName") for spec in specs}
        return Pool(
            name="/".join(pool),
            slices=slices,
            is_complete=len(specs) == specs[0]["pool"]["resourceSliceCount"],
            is_valid=is_valid and len(set(ids)) == len(ids),
            is_local=len(nodes) == 1 and None not in nodes,
        )

    def _taints(
        self, id_: DeviceId, entry: types.DeviceSpec
    ) -> tuple[list[k8s.Taint], list[k8s.Taint]]:
        taints = list(entry.get("taints", ()))
        doubtful: list[k8s.Taint] = []
        own: Json = dict(zip(("driver", "pool", "device"), id_, strict=True))
        for rule in self._taint_rules:
            selector: Json | None = rule.get("deviceSelector")
            is_doubtful = bool(selector and selector.keys() - own.keys())
            if selector is None:
                # Until 1.37.1 the scheduler took no selector for an empty one (kubernetes#141620).
                release = tuple(map(int, re.findall(r"[0-9]+", self._version())[:3]))
                selector = own if release < (1, 37, 1) else None
                is_doubtful = not release
            if selector is not None and all(selector.get(key, own[key]) == own[key] for key in own):
                taints.append(rule["taint"])
                doubtful += [rule["taint"]] * is_doubtful
        return [each for each in taints if each["effect"] in ("NoSchedule", "NoExecute")], doubtful


def _generation(spec: types.SliceSpec) -> int:
    return spec["pool"].get("generation", 0)


def _counter_sets(spec: types.SliceSpec) -> dict[tuple[str, str], Counter]:
    return {key: Counter(n) for key, n in _amounts(spec.get("sharedCounters"), "name").items()}


def _amounts(sets: list[Json] | None, name_field: str) -> dict[tuple[str, str], Decimal]:
    return {
        (each[name_field], name): Quantity(counter["value"]).as_decimal()
        for each in sets or ()
        for name, counter in each.get("counters", {}).items()
    }
