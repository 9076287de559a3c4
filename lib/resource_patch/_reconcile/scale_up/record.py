"""The request for a node, as it is kept in the second annotation."""

from __future__ import annotations

import time
from typing import NamedTuple

from ..._kube.objects import Json
from ..._reasons import Reason
from ..._reasons.scale_up import ScaleUp
from ..._spec.model import Desired, Settings
from ..._spec.settings import with_annotations
from ..._statefulset.annotation import SCALE_UP
from ..._statefulset.snapshot import Snapshot
from ..._text import digest

ASK_AGAIN_AFTER = 3600


class Request(NamedTuple):
    """One request for nodes. It is written before its placeholders, and outlives them."""

    values: str
    """A digest of what the charm asks for."""
    size: str
    """The same for people, such as `memory 20Gi`."""
    since: int
    until: int
    autoscalers: list[str]
    pods: list[str]
    """The placeholders' names, until they have been deleted."""
    job: str
    """The name of the Job that owns them."""
    by: str
    """The pod whose hook creates them."""
    ended: int = 0
    """When we gave up."""
    result: str = ""
    """The name of the `ScaleUp` code with which we did; blank for the pre-flight's own reason."""
    why: str = ""

    @property
    def is_overdue(self) -> bool:
        """Whether the time to wait has passed."""
        return time.time() >= self.until

    @property
    def is_recent_failure(self) -> bool:
        """Whether it is too soon to ask for the same again."""
        return abs(time.time() - self.ended) < ASK_AGAIN_AFTER

    @property
    def failure(self) -> Reason | None:
        """Why we gave up, unless the pre-flight's own reason says it."""
        return {
            "DECLINED": ScaleUp.DECLINED(size=self.size, why=self.why),
            "TIMED_OUT": ScaleUp.TIMED_OUT(size=self.size, why=self.why),
            "NO_ANSWER": ScaleUp.NO_ANSWER(size=self.size),
            "PLACEHOLDER_REFUSED": ScaleUp.PLACEHOLDER_REFUSED(why=self.why),
        }.get(self.result)

    def as_changes(self) -> Json:
        """Return what to write to the annotation."""
        return {SCALE_UP: self._asdict()}


def read_request(live: Snapshot) -> Request | None:
    """Return the recorded request, unless there is none that we can read."""
    try:
        stored: Json = live.changes[SCALE_UP]
        request = Request(**{key: stored[key] for key in Request._fields})
        numbers = request.since, request.until, request.ended
        texts = request.values, request.size, request.job, request.by, request.result, request.why
        names = request.autoscalers + request.pods + list(texts)
    except (KeyError, TypeError):
        return None
    is_valid = all(type(each) is int and 0 <= each < 2**35 for each in numbers)
    return request if is_valid and all(type(each) is str for each in names) else None


def request_for(live: Snapshot, desired: Desired) -> Request | None:
    """Return the recorded request, if it is for what is desired."""
    request = read_request(live)
    return request if request and request.values == values_of(live, desired) else None


def values_of(live: Snapshot, desired: Desired) -> str:
    """Return a digest that changes only if the placeholders, or their deadline, would."""
    timeout = with_annotations(desired.settings, live.annotations).scale_up_timeout
    return digest([desired._replace(settings=Settings()).fingerprint(), timeout])
