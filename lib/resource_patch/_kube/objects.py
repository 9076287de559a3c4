"""Plain questions about StatefulSets, pods and pod templates, held as JSON."""

from __future__ import annotations

import datetime
import time
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from .._quantity import Quantity

if TYPE_CHECKING:
    from . import types as k8s

_Amount = TypeVar("_Amount")
_Entry = TypeVar("_Entry", bound=Mapping[str, object])

Json = dict[str, Any]
"""An object with no fixed keys, such as a patch. Kubernetes' own are in `types`."""
Side = Literal["requests", "limits"]

SIDES: tuple[Side, Side] = ("requests", "limits")
REVISION_LABEL = "controller-revision-hash"
APPLICATION_LABEL, ROLE_LABEL = "charm-resource-patch/application", "charm-resource-patch/role"
"""The labels of a pod that works for an application, such as its guard."""
STATE_ANNOTATION = "charm-resource-patch/state"
CHARM = "charm"
"""The name of Juju's own container."""

_MAX_CPU_SHARES = Quantity("256")


class Slot(NamedTuple):
    """The place of one amount in a pod."""

    container: str
    side: Side
    resource: str

    def __str__(self) -> str:
        return f"{self.container} {self.resource} {self.side[:-1]}"


def name_of(obj: k8s.AnyObject) -> str:
    """Return an object's name."""
    return obj["metadata"]["name"]


def labels_of(obj: k8s.AnyObject) -> k8s.Labels:
    """Return an object's labels."""
    return obj["metadata"].get("labels") or {}


def named(entries: Iterable[_Entry] | None, name: str) -> _Entry | None:
    """Return the entry of that name from a list of containers, statuses or the like."""
    return next((entry for entry in entries or () if entry.get("name") == name), None)


def resources_of(
    holder: k8s.Container | k8s.ContainerStatus | k8s.PodSpec, side: Side
) -> k8s.ResourceList:
    """Return the requests or the limits of a container, of its status, or of a whole pod."""
    resources = holder.get("resources")
    return (resources.get(side) if resources else None) or {}


def amounts_of(pod: k8s.Pod | k8s.PodTemplate) -> dict[Slot, Quantity]:
    """Return every request and limit in the spec of a pod or a template, init containers aside."""
    containers = pod["spec"].get("containers", []) if "spec" in pod else []  # An apply is partial.
    return {
        Slot(container["name"], side, resource): Quantity(str(text))
        for container in containers
        for side in SIDES
        for resource, text in resources_of(container, side).items()
    }


def with_default_requests(amounts: Mapping[Slot, _Amount]) -> dict[Slot, _Amount]:
    """Return a template's amounts as its pods get them: a missing request equals its limit."""
    limits = (slot for slot in amounts if slot.side == "limits")
    return {**{slot._replace(side="requests"): amounts[slot] for slot in limits}, **amounts}


def container_statuses(pod: k8s.Pod) -> list[k8s.ContainerStatus]:
    """Return what the kubelet reports about a pod's containers, init containers aside."""
    return pod.get("status", {}).get("containerStatuses", [])


def amounts_in_force(pod: k8s.Pod, first_limits: Collection[Slot] = ()) -> dict[Slot, Quantity]:
    """Return what a pod really has: what the kubelet reports, or else what the spec says.

    `first_limits` are those that a resize has added. A kubelet reports one before it applies it.
    """
    amounts = amounts_of(pod)
    for status in container_statuses(pod):
        if status.get("resources") is None:
            continue
        for side in SIDES:
            for resource in ("cpu", "memory"):
                slot = Slot(status["name"], side, resource)
                text = resources_of(status, side).get(resource)
                if text is not None:
                    amounts[slot] = Quantity(text)
                elif amounts.get(slot):  # The kubelet may leave out an amount of zero.
                    del amounts[slot]
        # The kubelet reads a cpu request back from the cgroup's shares, which go no higher.
        request = Slot(status["name"], "requests", "cpu")
        if amounts.get(request) == _MAX_CPU_SHARES:
            allocated = Quantity(status.get("allocatedResources", {}).get("cpu", "0"))
            amounts[request] = max(allocated, _MAX_CPU_SHARES)
    absent = {*(first_limits if condition(pod, "PodResizeInProgress") else ()), *unenforced(pod)}
    return {slot: amount for slot, amount in amounts.items() if slot not in absent}


def unenforced(pod: k8s.Pod) -> list[Slot]:
    """Return the cpu limits that a finished resize has left as they were in the status.

    A kubelet with `cpuCFSQuota: false` does that, and its containers have no cpu limit at all.
    """
    status, changed_at = pod.get("status", {}), resized_at(pod)
    if (
        not changed_at
        or condition(pod, "PodResizeInProgress")
        or condition(pod, "PodResizePending")
    ):
        return []
    seen = status.get("observedGeneration")  # Before 1.34, only time tells.
    if seen != pod["metadata"].get("generation") if seen else time.time() - changed_at < 60:
        return []
    wanted = amounts_of(pod)
    return [
        slot
        for each in container_statuses(pod)
        if (text := resources_of(each, "limits").get("cpu"))
        and Quantity(text) != wanted.get(slot := Slot(each["name"], "limits", "cpu"))
    ]


def resized_at(pod: k8s.Pod) -> float:
    """Return when a pod was last resized in place, to the second; 0 if it never was."""
    entries = pod["metadata"].get("managedFields") or ()
    times = (seconds(each.get("time")) for each in entries if each.get("subresource") == "resize")
    return max(times, default=0)


def seconds(timestamp: str | None) -> float:
    """Return one of Kubernetes' timestamps as `time.time` would; 0 if there is none."""
    return (
        datetime.datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()
        if timestamp
        else 0
    )


def reports_resources(pod: k8s.Pod) -> bool:
    """Report whether a pod's kubelet tells what is in force, as all that can resize do."""
    statuses = container_statuses(pod)
    return all("resources" in status for status in statuses if "running" in status.get("state", ()))


def condition(obj: k8s.Pod | k8s.Node, kind: str) -> k8s.Condition | None:
    """Return an object's status condition of that type."""
    conditions = obj.get("status", {}).get("conditions", ())
    return next((entry for entry in conditions if entry.get("type") == kind), None)


def ordinal_of(pod: k8s.Pod) -> int:
    """Return the number of a StatefulSet's pod, which is its unit's number."""
    return int(name_of(pod).rpartition("-")[2])


def revision_of(pod: k8s.Pod) -> str:
    """Return the name of the ControllerRevision that a pod is labelled with."""
    return labels_of(pod).get(REVISION_LABEL, "")


def is_terminating(pod: k8s.Pod) -> bool:
    """Report whether a pod is being deleted."""
    return pod["metadata"].get("deletionTimestamp") is not None


def is_unscheduled(pod: k8s.Pod) -> bool:
    """Report whether a pod is waiting for a node."""
    return not pod["spec"].get("nodeName") and not is_terminating(pod)


def is_unschedulable(pod: k8s.Pod) -> bool:
    """Report whether the scheduler has tried a pod, and found no node for it."""
    return is_unscheduled(pod) and (condition(pod, "PodScheduled") or {}).get("status") == "False"


def is_finished(pod: k8s.Pod) -> bool:
    """Report whether a pod has ended, and so holds nothing on its node."""
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def is_placed(pod: k8s.Pod) -> bool:
    """Report whether a pod has a node and is staying on it."""
    return not (is_unscheduled(pod) or is_terminating(pod) or is_finished(pod))


def is_ready(pod: k8s.Pod) -> bool:
    """Report whether a pod is Ready, as the controller demands before it replaces the next."""
    return (condition(pod, "Ready") or {}).get("status") == "True"


def runs_hooks(pod: k8s.Pod) -> bool:
    """Report whether a pod's `charm` container is running."""
    charm = named(container_statuses(pod), CHARM)
    return charm is not None and "running" in charm.get("state", ())


def partition_of(statefulset: k8s.StatefulSet) -> int:
    """Return the ordinal below which the controller replaces no pod."""
    strategy = statefulset["spec"].get("updateStrategy", {})
    return strategy.get("rollingUpdate", {}).get("partition", 0)


def newest_revision(statefulset: k8s.StatefulSet) -> str | None:
    """Return the template's revision, or None until the controller has seen the latest change."""
    status = statefulset.get("status", {})
    is_seen = status.get("observedGeneration", 0) >= statefulset["metadata"].get("generation", 0)
    return status.get("updateRevision") if is_seen else None
