"""An application as we last saw it."""

from __future__ import annotations

import contextlib
import functools
import time
from typing import TYPE_CHECKING

from .._errors import Refusal
from .._kube.amounts import amounts_in_force, amounts_of
from .._kube.managed_fields import PARTITION, other_owners, slot_path, we_own
from .._kube.objects import (
    CHARM,
    Json,
    Slot,
    container_statuses,
    is_placed,
    is_ready,
    is_unschedulable,
    is_unscheduled,
    name_of,
    newest_revision,
    ordinal_of,
    partition_of,
    revision_of,
    seconds,
)
from .._quantity import Quantity
from .annotation import ANNOTATION, Record, read_changes, read_record

if TYPE_CHECKING:
    from .._kube import types as k8s

_PROGRESS_MINUTES = 10
"""How long a new pod may take to become Ready; a Deployment's default deadline."""


class Snapshot:
    """A StatefulSet and its pods, lowest ordinal first."""

    def __init__(self, statefulset: k8s.StatefulSet, pods: list[k8s.Pod]) -> None:
        self.statefulset = statefulset
        self.pods = pods
        self.template = statefulset["spec"]["template"]
        self.replicas = statefulset["spec"].get("replicas", 1)
        self.partition = partition_of(statefulset)

    @property
    def workloads(self) -> list[str]:
        """The names of the containers that a charm may size."""
        names = (container["name"] for container in self.template["spec"]["containers"])
        return [name for name in names if name != CHARM]

    @property
    def annotations(self) -> dict[str, str]:
        """The StatefulSet's annotations."""
        return self.statefulset["metadata"].get("annotations", {})

    @property
    def annotation(self) -> str | None:
        """The text of our record; the old library leaves none."""
        return self.annotations.get(ANNOTATION)

    @functools.cached_property
    def record(self) -> Record:
        """Our annotation; raises `Refusal` if it is unreadable."""
        return read_record(self.statefulset)

    @functools.cached_property
    def changes(self) -> Json:
        """Our second annotation."""
        return read_changes(self.statefulset)

    @functools.cached_property
    def our_amounts(self) -> dict[Slot, Quantity]:
        """The template's amounts that we own."""
        amounts = amounts_of(self.template).items()
        return {slot: a for slot, a in amounts if we_own(self.statefulset, slot_path(slot))}

    @property
    def newest_revision(self) -> str | None:
        """The template's revision, or None until the controller has seen the latest change."""
        return newest_revision(self.statefulset)

    @property
    def rolls_by_itself(self) -> bool:
        """Whether the controller replaces stale pods; under `OnDelete` it does not."""
        return self.statefulset["spec"].get("updateStrategy", {}).get("type") != "OnDelete"

    @property
    def we_hold_partition(self) -> bool:
        """Whether a resize of ours is keeping the controller from replacing pods."""
        is_shared = bool(other_owners(self.statefulset, PARTITION))
        return self.partition > 0 and we_own(self.statefulset, PARTITION) and not is_shared

    @property
    def partition_holder(self) -> str | None:
        """The other manager that is keeping the controller from replacing pods, if any."""
        if self.partition == 0 or self.we_hold_partition:
            return None
        return next(iter(other_owners(self.statefulset, PARTITION)), "another manager")

    @property
    def placed_pods(self) -> list[k8s.Pod]:
        """The pods that have a node and are staying on it."""
        return list(filter(is_placed, self.pods))

    @property
    def stuck_pods(self) -> list[k8s.Pod]:
        """The pods that the scheduler has tried, and found no node for."""
        return [pod for pod in self.pods if is_unschedulable(pod)]

    @property
    def lacks_pods(self) -> bool:
        """Whether the scheduler has refused a pod, or one is missing, as when admission has."""
        return bool(self.stuck_pods) or len(self.pods) < self.replicas

    @property
    def failing_pods(self) -> list[tuple[k8s.Pod, str]]:
        """The up-to-date pods that have a node and do not become Ready, each with the reason."""
        unready = [pod for pod in self.placed_pods if not (self.is_behind(pod) or is_ready(pod))]
        return [(pod, reason) for pod in unready if (reason := _why_failing(pod))]

    @property
    def is_stalled(self) -> bool:
        """Whether a rollout would wait for good, unless the template is corrected."""
        return self.lacks_pods or bool(self.failing_pods)

    @property
    def pods_to_replace(self) -> list[k8s.Pod]:
        """The pods of an earlier template that the controller may never replace by itself."""
        stale = [pod for pod in self.pods if self.is_behind(pod) and not self.is_held_back(pod)]
        if pending := list(filter(is_unscheduled, stale)):
            return pending
        # With the gate MaxUnavailableStatefulSet, it replaces no pod while any is unready.
        unready = [pod for pod in self.placed_pods if not is_ready(pod)]
        is_idle = len(self.placed_pods) == self.replicas and all(pod in stale for pod in unready)
        return unready[-1:] if is_idle and self.rolls_by_itself else []

    def pod(self, name: str) -> k8s.Pod | None:
        """Return the pod of that name."""
        return next((pod for pod in self.pods if name_of(pod) == name), None)

    def in_force(self, pod: k8s.Pod) -> dict[Slot, Quantity]:
        """Return the amounts that a pod's cgroups have."""
        # The template gets a limit only once every pod has it in force.
        added = amounts_of(pod).keys() - amounts_of(self.template).keys()
        with contextlib.suppress(Refusal):
            added |= self.record.resize.added_limits if self.record.resize else set[Slot]()
        return amounts_in_force(pod, [slot for slot in added if slot.side == "limits"])

    def is_held_back(self, pod: k8s.Pod) -> bool:
        """Report whether the partition keeps the controller from replacing a pod."""
        first = self.statefulset["spec"].get("ordinals", {}).get("start", 0)
        return ordinal_of(pod) - first < self.partition

    def is_behind(self, pod: k8s.Pod) -> bool:
        """Report whether a pod may be from an earlier template."""
        return revision_of(pod) != self.newest_revision


def _why_failing(pod: k8s.Pod) -> str:
    """Say what keeps a pod from being Ready, or nothing if it may just be starting."""
    for each in (*pod["status"].get("initContainerStatuses", ()), *container_statuses(pod)):
        reason = each.get("state", {}).get("waiting", {}).get("reason")
        if each.get("restartCount") and not each.get("ready"):
            reason = each.get("lastState", {}).get("terminated", {}).get("reason", reason)
        if reason not in (None, "ContainerCreating", "PodInitializing"):
            return f"container {each['name']}: {reason}"
    created = seconds(pod["metadata"].get("creationTimestamp"))
    if created and time.time() - created >= _PROGRESS_MINUTES * 60:
        return f"not Ready after {_PROGRESS_MINUTES} minutes"
    return ""
