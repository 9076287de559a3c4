"""Pods and nodes, reduced to what the rules ask about."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._kube.objects import Obj, dig, name_of
from ..._kube.pod_totals import counted, milli, pod_total

HOSTNAME = "kubernetes.io/hostname"


class PodKey(NamedTuple):
    """Tells pods apart, a replica from the one that it replaces included."""

    namespace: str
    name: str
    is_new: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Pod:
    """A pod that the replay moves: one of ours, old or new, or one that is waiting for a node."""

    key: PodKey
    manifest: Obj
    requests: Mapping[str, int]
    """The whole pod's, without zeros: cpu in millicores, the rest in whole units."""

    @classmethod
    def of(cls, manifest: Obj, *, is_new: bool = False) -> Pod:
        """Read a pod as the server holds it, or as it would after admission."""
        key = PodKey(manifest["metadata"]["namespace"], name_of(manifest), is_new)
        return cls(key, manifest, counted(pod_total(manifest)))

    @property
    def name(self) -> str:
        """The pod's name."""
        return self.key.name

    @property
    def spec(self) -> Obj:
        """The pod's spec."""
        return self.manifest["spec"]

    @property
    def labels(self) -> Mapping[str, str]:
        """The pod's labels."""
        return self.manifest["metadata"].get("labels") or {}

    @property
    def node(self) -> str:
        """The name of the node that it is bound to, or an empty string."""
        return self.spec.get("nodeName") or ""

    @property
    def priority(self) -> int:
        """The priority that admission resolved."""
        return self.spec.get("priority") or 0

    @property
    def may_preempt(self) -> bool:
        """Whether the scheduler would evict pods of lower priority for it."""
        return self.spec.get("preemptionPolicy") != "Never"

    @property
    def nominated_node(self) -> str | None:
        """The node on which the scheduler is making room for it."""
        return dig(self.manifest, "status", "nominatedNodeName")


class Node(NamedTuple):
    """A node, without the bulk of its status."""

    name: str
    labels: Mapping[str, str]
    allocatable: Mapping[str, int]
    """Without zeros: cpu in millicores, the rest in whole units."""
    taints: Sequence[Obj] = ()
    cordoned: bool = False

    @classmethod
    def of(cls, manifest: Obj) -> Node:
        """Read a Node object."""
        allocatable = dig(manifest, "status", "allocatable", default={})
        return cls(
            name_of(manifest),
            dig(manifest, "metadata", "labels", default={}),
            counted({resource: milli(text) for resource, text in allocatable.items()}),
            dig(manifest, "spec", "taints", default=()),
            dig(manifest, "spec", "unschedulable", default=False),
        )
