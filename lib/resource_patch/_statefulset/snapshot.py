"""An application as we last saw it."""

from __future__ import annotations

import datetime
import functools
import time

from .._kube.managed_fields import PARTITION, other_owners, slot_path, we_own
from .._kube.objects import (
    CHARM,
    Obj,
    Slot,
    amounts_of,
    dig,
    is_finished,
    is_ready,
    is_terminating,
    is_unschedulable,
    is_unscheduled,
    name_of,
    partition_of,
    revision_of,
)
from .._quantity import Quantity
from .annotation import ANNOTATION, Record, read_record

_PROGRESS_MINUTES = 10
"""How long a new pod may take to become Ready; a Deployment's default deadline."""


class Snapshot:
    """A StatefulSet and its pods, lowest ordinal first."""

    def __init__(self, statefulset: Obj, pods: list[Obj]) -> None:
        self.statefulset = statefulset
        self.pods = pods
        self.template: Obj = statefulset["spec"]["template"]
        self.replicas: int = statefulset["spec"].get("replicas", 1)
        self.partition = partition_of(statefulset)

    @property
    def workloads(self) -> list[str]:
        """The names of the containers that a charm may size."""
        names = (container["name"] for container in self.template["spec"]["containers"])
        return [name for name in names if name != CHARM]

    @property
    def annotation(self) -> str | None:
        """The text of our record; the old library leaves none."""
        return dig(self.statefulset, "metadata", "annotations", ANNOTATION)

    @functools.cached_property
    def record(self) -> Record:
        """Our annotation; raises `Refusal` if it is unreadable."""
        return read_record(self.statefulset)

    @functools.cached_property
    def our_amounts(self) -> dict[Slot, Quantity]:
        """The template's amounts that we own."""
        amounts = amounts_of(self.template).items()
        return {slot: a for slot, a in amounts if we_own(self.statefulset, slot_path(slot))}

    @property
    def newest_revision(self) -> str | None:
        """The template's revision, or None until the controller has seen the latest change."""
        observed = dig(self.statefulset, "status", "observedGeneration", default=0)
        if observed < dig(self.statefulset, "metadata", "generation", default=0):
            return None
        return dig(self.statefulset, "status", "updateRevision")

    @property
    def rolls_by_itself(self) -> bool:
        """Whether the controller replaces stale pods; under `OnDelete` it does not."""
        return dig(self.statefulset, "spec", "updateStrategy", "type") != "OnDelete"

    @property
    def we_hold_partition(self) -> bool:
        """Whether a resize of ours is keeping the controller from replacing pods."""
        return self.partition > 0 and we_own(self.statefulset, PARTITION)

    @property
    def partition_holder(self) -> str | None:
        """The other manager that is keeping the controller from replacing pods, if any."""
        if self.partition == 0 or self.we_hold_partition:
            return None
        return next(iter(other_owners(self.statefulset, PARTITION)), "another manager")

    @property
    def placed_pods(self) -> list[Obj]:
        """The pods that have a node and are staying on it."""
        return [
            pod
            for pod in self.pods
            if not (is_unscheduled(pod) or is_terminating(pod) or is_finished(pod))
        ]

    @property
    def stuck_pods(self) -> list[Obj]:
        """The pods that the scheduler has tried, and found no node for."""
        return [pod for pod in self.pods if is_unschedulable(pod)]

    @property
    def lacks_pods(self) -> bool:
        """Whether the scheduler has refused a pod, or one is missing, as when admission has."""
        return bool(self.stuck_pods) or len(self.pods) < self.replicas

    @property
    def failing_pods(self) -> list[tuple[Obj, str]]:
        """The up-to-date pods that have a node and do not become Ready, each with the reason."""
        unready = [pod for pod in self.placed_pods if not (self.is_behind(pod) or is_ready(pod))]
        return [(pod, reason) for pod in unready if (reason := _why_failing(pod))]

    @property
    def is_stalled(self) -> bool:
        """Whether a rollout would wait for good, unless the template is corrected."""
        return self.lacks_pods or bool(self.failing_pods)

    def pod(self, name: str) -> Obj | None:
        """Return the pod of that name."""
        return next((pod for pod in self.pods if name_of(pod) == name), None)

    def is_behind(self, pod: Obj) -> bool:
        """Report whether a pod may be from an earlier template."""
        return revision_of(pod) != self.newest_revision


def _why_failing(pod: Obj) -> str:
    """Say what keeps a pod from being Ready, or nothing if it may just be starting."""
    for key in ("initContainerStatuses", "containerStatuses"):
        for status in dig(pod, "status", key, default=()):
            reason = dig(status, "state", "waiting", "reason")
            if status.get("restartCount") and not status.get("ready"):
                reason = dig(status, "lastState", "terminated", "reason", default=reason)
            if reason not in (None, "ContainerCreating", "PodInitializing"):
                return f"container {status['name']}: {reason}"
    if created := dig(pod, "metadata", "creationTimestamp"):
        since = datetime.datetime.fromisoformat(created.replace("Z", "+00:00")).timestamp()
        if time.time() - since >= _PROGRESS_MINUTES * 60:
            return f"not Ready after {_PROGRESS_MINUTES} minutes"
    return ""
