"""Reasons that come from a resize in place."""

from __future__ import annotations

from . import Code

_RECREATE = "use resize-mode in-place-or-recreate"


class NeedsNewPods(Code):
    """The change cannot be made in place. Only the mode `in-place` shows these as a status."""

    OTHER_CHANGE = "a change of {change:name} needs new pods", _RECREATE
    OTHER_RESOURCE = "{resource:name} cannot change in place, only cpu and memory", _RECREATE
    REMOVAL = "{slot:name} cannot be removed in place", _RECREATE
    SHRINK_BY_RESTART = "this charm shrinks {slot:name} only by a restart", _RECREATE
    OLD_CLUSTER = "this cluster cannot resize running pods (it needs Kubernetes 1.33)", _RECREATE
    OLD_NODE = "the node of {pod} cannot resize running pods", _RECREATE
    QOS_CLASS = "the QoS class cannot change from {qos} in place", _RECREATE
    MEMORY_LIMIT = "this Kubernetes cannot add or lower a memory limit in place", _RECREATE
    KIND_OF_POD = "pod {pod} is of a kind that cannot be resized", _RECREATE
    WEBHOOK = "a webhook would change the amounts of pod {pod} in a resize", _RECREATE
    RELABELLING = "the cluster forbids relabelling pod {pod}", _RECREATE


class Resizing(Code):
    """A resize in place has not finished."""

    IN_PROGRESS = "resize of {pod} is in progress"
    DEFERRED = "resize of {pod} is deferred{detail}"
    INFEASIBLE = (
        "resize of {pod} is infeasible{detail}",
        "ask for less, or use in-place-or-recreate",
    )
    """The kubelet is not asked again until the amounts or the nodes change."""
    STATIC_MANAGER = (
        "resize of {pod} is infeasible: it is Guaranteed, under the static {manager} manager",
        "use in-place-or-recreate",
    )
    BELOW_USAGE = (
        "resize of {pod}: memory {limit} is below current usage of {usage}",
        "ask for more, or use in-place-or-recreate",
    )
    """The kubelet counts the page cache as usage."""
    ERROR = "resize of {pod} hit an error{detail}"
    NOT_READY = "waiting for pod {pod} to be Ready before the next unit restarts"
    JUST_RESTARTED = "waiting for pod {pod} to stay up before the next unit restarts"
    OOM_KILLED = (
        "{container:name} of {pod} was OOM-killed at its new size, so no other unit gets it",
        "raise its memory limit",
    )
    SETTLING = "waiting for the StatefulSet to settle after a resize"
    ROLLOUT_FIRST = "waiting for the present rollout to end before resizing in place"
    TOO_RECENT = "the last resize is too recent; the next may start in {seconds} s"
    CHANGED_BY_SIBLING = "another unit changed the resize"
    PUT_BACK = "{reason}", "retrying at the next update-status"
