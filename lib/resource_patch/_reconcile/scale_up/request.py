"""Find the recorded request for nodes, and withdraw it with its placeholders."""

from __future__ import annotations

from ..._errors import Forbidden, NotFound, Rejected
from ..._kube import kinds
from ..._kube.objects import name_of
from ..._spec.model import Desired, Settings
from ..._spec.settings import with_annotations
from ..._text import digest
from .. import observe, writes
from ..actions import Purpose, Write, WriteRequest
from ..snapshot import Snapshot
from ..state import SCALE_UP, NodeRequest

ROLE = "placeholder"


def for_values(live: Snapshot, desired: Desired) -> NodeRequest | None:
    """Return the recorded request, if it is for what is desired."""
    request = live.node_request
    return request if request and request.values == values_of(live, desired) else None


def values_of(live: Snapshot, desired: Desired) -> str:
    """Return a digest that changes only if the placeholders, or their deadline, would."""
    timeout = with_annotations(desired.settings, live.annotations).scale_up_timeout
    return digest([desired._replace(settings=Settings()).fingerprint(), timeout])


def withdraw(live: Snapshot, unless_for: Desired | None = None) -> Write | None:
    """Delete the placeholders and then the request, unless it is for these values."""
    recorded = live.node_request
    # Another unit may have ended a request while we created its placeholders.
    for attempt in live.attempts(Purpose.CREATE_PLACEHOLDERS):
        job = str(attempt.subject)
        is_over = recorded is None or recorded.job != job or recorded.ended
        if is_over and (action := delete_placeholders(live, job)):
            return action
    if SCALE_UP not in live.changes or (unless_for and for_values(live, unless_for)):
        return None
    return free_the_room(live) or Write(
        Purpose.UPDATE_RECORDS, [writes.annotate(live, {SCALE_UP: None})]
    )


def free_the_room(live: Snapshot) -> Write | None:
    """Delete the placeholders that are on record; all of them, if the record is damaged."""
    if SCALE_UP not in live.changes:
        return None
    return delete_placeholders(live, live.node_request.job if live.node_request else "")


def delete_placeholders(live: Snapshot, job: str) -> Write | None:
    """Delete a request's Job, and at once its placeholders, unless this hook has."""
    if live.has_done(Purpose.DELETE_PLACEHOLDERS, job):
        return None
    pods = [pod for pod in live.ask(observe.helper_pods, ROLE) if name_of(pod).startswith(job)]
    requests = writes.delete_pods(pods)
    if job:
        # What refused to create the Job may refuse this too, and one that exists expires anyway.
        ignored = (NotFound, Forbidden, Rejected)
        requests.append(WriteRequest("delete", kinds.JOB, job, {}, ignored=ignored))
    return Write(Purpose.DELETE_PLACEHOLDERS, requests, job)
