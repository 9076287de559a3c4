"""How far a request for nodes has got."""

from __future__ import annotations

import enum

from ..._kube.objects import is_unscheduled, name_of
from .. import observe
from ..snapshot import Snapshot
from ..state import NodeRequest
from . import autoscalers
from .request import ROLE


class Progress(enum.Enum):
    """The state of a request's placeholders."""

    PENDING = enum.auto()
    PLACED = enum.auto()
    """Every placeholder has a node."""
    MISSING = enum.auto()
    """One has not been created yet, or has been deleted."""
    DECLINED = enum.auto()
    OVERDUE = enum.auto()


def progress(live: Snapshot, request: NodeRequest) -> tuple[Progress, autoscalers.LastWord | None]:
    """Return how far a request has got, and what an autoscaler has said of a pod that waits."""
    pods = {name_of(pod): pod for pod in live.ask(observe.helper_pods, ROLE)}
    waiting = [pods[name] for name in request.pods if name in pods and is_unscheduled(pods[name])]
    events = live.ask(autoscalers.read_events) if waiting else []
    answers = autoscalers.last_words(events, waiting, request.autoscalers)
    answer = max(answers, key=lambda each: each.is_final, default=None)
    if answer and answer.is_final:
        return Progress.DECLINED, answer
    if live.now >= request.until:
        return Progress.OVERDUE, answer
    if not all(name in pods for name in request.pods):
        return Progress.MISSING, answer
    return Progress.PENDING if waiting else Progress.PLACED, answer
