"""What a limit is doing to a pod: its OOM kills and its evictions."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._kube.amounts import amounts_of
from .._kube.client import Api, path
from .._kube.objects import container_statuses, name_of, resized_at, seconds
from .._kube.units import same_amount
from .._quantity import Quantity

if TYPE_CHECKING:
    from .._kube import types as k8s

_OVER_A_LIMIT = re.compile(
    r'(?:total limit of containers |its local ephemeral storage limit ")([0-9]+[A-Za-z]*)'
)
_STABLE_SECONDS = 600
"""After this long without an end, a kubelet too forgets a container's back-off."""
_LONG_RUN_SECONDS = 3600
"""A kill after so long a run is no loop, however many restarts the pod has gathered."""


class Kills(NamedTuple):
    """The OOM kills of one container."""

    times: int
    """How often it has ended. A kubelet tells the cause of only the last two ends."""
    last: float
    ran: float
    """For how many seconds it had run before the last kill."""

    @property
    def is_loop(self) -> bool:
        """Whether they are still going on."""
        return self.times >= 3 and self.ran < _LONG_RUN_SECONDS and _is_recent(self.last)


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
            last = seconds(known[0].get("finishedAt"))
            # A container that was killed as it started has the year 1970 for its start.
            started = seconds(known[0].get("startedAt")) or last
            found[status["name"]] = Kills(ends(status), last, last - started)
    return found


def kills_at_present_size(pod: k8s.Pod) -> dict[str, Kills]:
    """Leave out the kills from before a resize in place, which were at another limit."""
    return {name: kills for name, kills in oom_kills(pod).items() if kills.last > resized_at(pod)}


def is_eviction_loop(times: Sequence[float]) -> bool:
    """Report whether the evictions at these times are still going on."""
    return len(times) >= 2 and _is_recent(times[-1])


def read_evictions(api: Api, namespace: str, pod_name: str) -> Iterator[k8s.Event]:
    """Yield the Events of a unit's evictions. They last an hour, and the pods are gone."""
    selector = {"fieldSelector": f"involvedObject.name={pod_name},reason=Evicted"}
    return api.items(path("v1", "events", namespace=namespace), selector)


def evictions_in(events: Iterable[k8s.Event], pod: k8s.Pod) -> list[float]:
    """Return when a unit was evicted for the ephemeral-storage limits that its pod has now."""
    amounts = amounts_of(pod).items()
    limits = [amount for slot, amount in amounts if slot[1:] == ("limits", "ephemeral-storage")]
    limits.append(sum(limits, Quantity("0")))
    times = {
        event["involvedObject"].get("uid"): seconds(event.get("lastTimestamp"))
        for event in events
        if (event.get("reason"), event["involvedObject"].get("name")) == ("Evicted", name_of(pod))
        and (found := _OVER_A_LIMIT.search(event.get("message", "")))
        and any(same_amount("ephemeral-storage", Quantity(found[1]), each) for each in limits)
    }
    return sorted(times.values())


def _is_recent(moment: float) -> bool:
    return time.time() - moment < _STABLE_SECONDS
