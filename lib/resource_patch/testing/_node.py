"""The cluster's one node: its room, and which pods fit on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .._kube.amounts import amounts_of
from .._kube.pod_totals import counted, pod_total
from .._kube.resources import STANDARD
from .._preflight.scheduler.model import Node, Pod
from .._preflight.scheduler.plugins import node_affinity
from .._quantity import Quantity

if TYPE_CHECKING:
    from .._kube import types as k8s

NAME = "node-0"

_PLENTY = "1Pi"
_LABELS = {
    "kubernetes.io/hostname": NAME,
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/os": "linux",
}


class OnlyNode:
    """Without a `room`, it has plenty of everything that has ever been asked for."""

    def __init__(self) -> None:
        self.room: Mapping[str, Quantity] | None = None
        self.labels: Mapping[str, str] = {}
        self._asked_for: set[str] = set()

    def notice(self, pod: k8s.PodTemplate) -> None:
        """Learn the resources that a pod or a template names."""
        self._asked_for.update(slot.resource for slot in amounts_of(pod))

    def as_object(self) -> Any:
        """Return the Node."""
        plenty = ("pods", *STANDARD, *(self._asked_for if self.room is None else ()))
        room = {resource: str(amount) for resource, amount in (self.room or {}).items()}
        return {
            "kind": "Node",
            "metadata": {"name": NAME, "labels": {**_LABELS, **self.labels}},
            "spec": {},
            "status": {
                "allocatable": {**dict.fromkeys(plenty, _PLENTY), **room},
                "features": {"supplementalGroupsPolicy": True},
            },
        }

    def lacks(self, pod: k8s.Pod, others: Iterable[k8s.Pod]) -> str | None:
        """Return a resource of which too little is left for a pod."""
        free = dict(Node.of(self.as_object()).allocatable)
        for other in others:
            for resource, amount in counted(pod_total(other)).items():
                free[resource] = free.get(resource, 0) - amount
        needs = counted(pod_total(pod)).items()
        return next((resource for resource, n in needs if n > free.get(resource, 0)), None)

    def why_unschedulable(self, pod: k8s.Pod, others: Iterable[k8s.Pod]) -> str | None:
        """Return the scheduler's reason for leaving a pod Pending, if it has one."""
        node, asking = Node.of(self.as_object()), Pod.of(pod)
        if node_affinity.selector(asking, node) or node_affinity.terms(asking, node):
            reason = "node(s) didn't match Pod's node affinity/selector"
        elif resource := self.lacks(pod, others):
            reason = f"Insufficient {resource}"
        else:
            return None
        return f"0/1 nodes are available: 1 {reason}."
