"""The room that is left on the nodes and in a model's quotas, and who holds the rest."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from .._errors import Forbidden
from .._kube import kinds
from .._kube.client import Api
from .._kube.objects import Json, Slot, labels_of, name_of
from .._kube.pod_totals import counted, milli, pod_total
from .._kube.resources import STANDARD
from .._kube.units import count, for_people, from_count, legible
from .._preflight.scheduler.model import Node
from .._preflight.scheduler.read_cluster import UNFINISHED
from .._preflight.verdict import Answer, Verdict
from .._quantity import Quantity
from .._reasons.kubelet import Kubelet
from .._reconcile.snapshot import Snapshot

if TYPE_CHECKING:
    from .._kube import types as k8s

_APPLICATION_LABELS = ("app.kubernetes.io/name", "juju-app", "app", "k8s-app")
_MOST_HOLDERS = 5


class NodeRoom(NamedTuple):
    """What the pods on a node have not requested, in the scheduler's units."""

    node: Node
    free: Mapping[str, int]

    @property
    def restriction(self) -> str:
        """What keeps an ordinary pod off the node, if anything does."""
        taints = [taint for taint in self.node.taints if taint["effect"] != "PreferNoSchedule"]
        return "cordoned" if self.node.cordoned else "tainted" if taints else ""

    def as_dict(self) -> Json:
        """Return the room as JSON values."""
        return {
            "node": self.node.name,
            "allocatable": _spelled(self.node.allocatable),
            "free": _spelled(self.free),
            "restriction": self.restriction or None,
        }


class QuotaRoom(NamedTuple):
    """What is left under one key of a ResourceQuota, in the scheduler's units."""

    quota: str
    key: str
    hard: int
    left: int

    @property
    def resource(self) -> str:
        """The resource whose units the amounts are in."""
        resource = self.key.removeprefix("requests.").removeprefix("limits.")
        return "ephemeral-storage" if resource.endswith("storage") else resource

    def as_dict(self) -> Json:
        """Return the room as JSON values."""
        hard, left = (str(from_count(self.resource, each)) for each in (self.hard, self.left))
        return {"quota": self.quota, "key": self.key, "hard": hard, "left": left}


class Holder(NamedTuple):
    """What all the pods of one application request of one resource on one node."""

    node: str
    resource: str
    namespace: str
    application: str
    amount: int

    def describe(self, namespace: str) -> str:
        """Name the application as seen from a namespace, with its amount."""
        place = "" if namespace == self.namespace else f" in {self.namespace}"
        return f"{self.application}{place} {for_people(self.resource, self.amount)}"

    def as_dict(self) -> Json:
        """Return the holder as JSON values."""
        return {**self._asdict(), "amount": str(from_count(self.resource, self.amount))}


def room_on_nodes(api: Api) -> list[NodeRoom]:
    """Return every node's room: first those that take pods, with the most free memory leading."""
    rooms = {node.name: (node, dict(node.allocatable)) for node in _nodes(api)}
    for pod in api.items(kinds.POD, fields=UNFINISHED):
        if room := rooms.get(pod["spec"].get("nodeName", "")):
            free = room[1]
            for resource, amount in {**counted(pod_total(pod)), "pods": 1}.items():
                if resource in free:
                    free[resource] = max(free[resource] - amount, 0)
    found = [NodeRoom(*room) for room in rooms.values()]
    return sorted(found, key=lambda room: (bool(room.restriction), -room.free.get("memory", 0)))


def room_in_quotas(api: Api, namespace: str) -> Iterator[QuotaRoom]:
    """Yield each key of each of a namespace's quotas."""
    for quota in api.items(kinds.RESOURCE_QUOTA, namespace):
        used: k8s.ResourceList = quota["status"].get("used", {})
        for key, text in quota["spec"].get("hard", {}).items():
            grain = 1 if key.rpartition(".")[2] == "cpu" else 1000
            left = max(milli(text) - milli(used.get(key, "0")), 0)
            yield QuotaRoom(name_of(quota), key, milli(text) // grain, left // grain)


def holders_in_the_way(api: Api, live: Snapshot, verdict: Verdict) -> list[Holder]:
    """Return who holds the room that a refused change lacks on the nearest node."""
    nearest = verdict.replicas[-1].nearest_miss if verdict.replicas else None
    if verdict.answer is not Answer.DOES_NOT_FIT:
        return []
    if nearest:
        short = [each.resource for each in nearest.shortfalls if each.needed <= each.allocatable]
        return _holders(api, nearest.node, short[0]) if short else []
    if not verdict.findings or verdict.findings[0].reason.code is not Kubelet.NO_ROOM_TO_RESIZE:
        return []
    # A resize in place has no choice of node.
    resource = verdict.findings[0].resources[0]
    homes = {pod["spec"].get("nodeName") for pod in live.placed_pods}
    rooms = (room for room in room_on_nodes(api) if room.node.name in homes)
    return _holders(
        api, min(rooms, key=lambda room: room.free.get(resource, 0)).node.name, resource
    )


def most_on_any_node(api: Api) -> dict[str, int]:
    """Return the largest allocatable amount of each resource; none if we may not read nodes."""
    with contextlib.suppress(Forbidden):
        sizes = [node.allocatable for node in _nodes(api)]
        return {key: max((size.get(key, 0) for size in sizes), default=0) for key in STANDARD}
    return {}


def limits_beyond(most: Mapping[str, int], amounts: Mapping[Slot, Quantity]) -> list[str]:
    """Return a note on each limit that Kubernetes allows, although no node could honour it."""
    return [
        f"No node can give as much as the {slot} of {legible(slot.resource, amount)}: "
        f"the largest has {for_people(slot.resource, most[slot.resource])}."
        for slot, amount in sorted(amounts.items())
        if slot.side == "limits" and 0 < most.get(slot.resource, 0) < count(slot.resource, amount)
    ]


def _holders(api: Api, node: str, resource: str) -> list[Holder]:
    """Return the applications that request the most of a resource on a node."""
    totals: collections.Counter[tuple[str, str]] = collections.Counter()
    for pod in api.items(kinds.POD, fields={**UNFINISHED, "spec.nodeName": node}):
        amount = 1 if resource == "pods" else counted(pod_total(pod)).get(resource, 0)
        totals[pod["metadata"]["namespace"], _application_of(pod)] += amount
    largest = totals.most_common(_MOST_HOLDERS)
    return [Holder(node, resource, *key, amount) for key, amount in largest if amount]


def _application_of(pod: k8s.Pod) -> str:
    """Return the name of the application that a pod is part of, or else the pod's own."""
    labels = labels_of(pod)
    owners = (owner["name"] for owner in pod["metadata"].get("ownerReferences", ()))
    names = (*map(labels.get, _APPLICATION_LABELS), *owners)
    return next(filter(None, names), name_of(pod))


def _nodes(api: Api) -> list[Node]:
    return list(map(Node.of, api.items(kinds.NODE)))


def _spelled(amounts: Mapping[str, int]) -> dict[str, str]:
    return {resource: str(from_count(resource, amount)) for resource, amount in amounts.items()}
