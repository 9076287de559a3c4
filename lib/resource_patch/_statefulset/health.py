"""What a limit is doing to a pod: its OOM kills and its evictions."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from .._kube.client import Api, path
from .._kube.objects import container_statuses, seconds

if TYPE_CHECKING:
    from .._kube import types as k8s

_OVER_A_LIMIT = re.compile(r"exceeds the total limit of containers|exceeded its local ephemeral")


class Kills(NamedTuple):
    """The OOM kills of one container."""

    times: int
    """How often it has ended. A kubelet tells the cause of only the last two ends."""
    last: float


def ends(status: k8s.ContainerStatus) -> int:
    """Return how often a container has ended; the restart after the last end may be yet to come."""
    state = status.get("state", {})
    is_down = "terminated" in state or ("waiting" in state and bool(status.get("lastState")))
    return status.get("restartCount", 0) + is_down


def oom_kills(pod: k8s.Pod) -> dict[str, Kills]:
    """Return the containers whose every known end was an OOM kill."""
    found: dict[str, Kills] = {}
    for status in container_statuses(pod):
        states = (status.get("state", {}), status.get("lastState", {}))
        known = [state["terminated"] for state in states if "terminated" in state]
        if known and all(end.get("reason") == "OOMKilled" for end in known):
            found[status["name"]] = Kills(ends(status), seconds(known[0].get("finishedAt")))
    return found


def evictions(api: Api, namespace: str, pod_name: str) -> list[float]:
    """Return when a unit's pods were evicted for an ephemeral-storage limit, oldest first.

    An evicted pod is replaced, so this takes a request for its Events. They last an hour.
    """
    selector = {"fieldSelector": f"involvedObject.name={pod_name},reason=Evicted"}
    times = {
        event["involvedObject"].get("uid"): seconds(event.get("lastTimestamp"))
        for event in api.items(path("v1", "events", namespace=namespace), selector)
        if _OVER_A_LIMIT.search(event.get("message", ""))
    }
    return sorted(times.values())
