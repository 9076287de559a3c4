"""Ask for nodes, wait for them, and give up: what a hook does about a refusal for lack of one.

The request is written first and removed last, so the next hook can finish what a killed one began.
"""

from __future__ import annotations

import logging
import math
import re
import time
from collections.abc import Collection, Sequence

from ..._errors import Conflict, Forbidden, Refusal, Rejected
from ..._preflight.in_need_of_room import InNeed, in_need_of_room
from ..._reasons import Reason
from ..._reasons.scale_up import ScaleUp
from ..._spec.model import Desired
from ..._spec.settings import with_annotations
from ..._statefulset.annotation import SCALE_UP
from ..._statefulset.client import StatefulSetClient
from ..._text import clip, digest, printable
from ..checks import PreflightRefusal
from ..events import record_event
from ..hook import Hook
from ..status import waiting
from . import placeholders, prospect, waker
from .placeholders import Progress
from .record import Request, read_request, request_for, values_of

logger = logging.getLogger(__name__)

_CREATION_SECONDS = 60
"""How long the other units leave the placeholders to the one that wrote the request.

A quota is charged for both of two attempts to create the same pod.
"""


def wait_for_node(
    hook: Hook, desired: Desired, refusal: PreflightRefusal, may_start: bool
) -> Reason:
    """Return what a change that lacks a node is waiting for, or raise why none will come."""
    app, change, verdict = hook.app, refusal.change, refusal.verdict
    live, budget = app.live(), desired.settings.preflight_timeout
    timeout = with_annotations(desired.settings, live.annotations).scale_up_timeout
    if not timeout:
        raise refusal
    request = request_for(live, desired)
    if may_start and request and request.ended and request.pods:
        request = _clean_up(app, request)  # A hook was killed as it gave up.
    if request is None or (request.ended and not request.is_recent_failure):
        found = prospect.assess(app.api, change, verdict, budget)
        if not isinstance(found, prospect.Prospect):
            raise Refusal(found) if found else refusal
        size, now = prospect.size_of(change, verdict), int(time.time())
        if not may_start:
            return _remembered(hook, desired, ScaleUp.POSSIBLE(size=size))
        values, until = values_of(live, desired), now + math.ceil(min(timeout, 2**30))
        job = placeholders.job_name(app.name, digest([values, live.statefulset["metadata"]]))
        request = Request(values, size, now, until, found.autoscalers, [], job, hook.pod_name)
        request = _ask(app, request, found.units, present=())
    elif may_start and not request.ended:
        request = _follow(hook, refusal, request, budget)
    if request.ended:
        raise Refusal(prospect.advised(request.failure, verdict)) if request.failure else refusal
    return _remembered(hook, desired, ScaleUp.WAITING(size=request.size))


def withdraw(app: StatefulSetClient, unless_for: Desired | None) -> bool:
    """Delete the placeholders and the request, unless it is for that; report whether we did."""
    live = app.live()
    if unless_for and request_for(live, unless_for):
        return False
    free_the_room(app)
    app.annotate(live, {SCALE_UP: None})
    return True


def free_the_room(app: StatefulSetClient) -> None:
    """Delete the placeholders."""
    placeholders.delete(app, read_request(app.live()))


def _remembered(hook: Hook, desired: Desired, reason: Reason) -> Reason:
    hook.remember(hook.app.live(), desired, waiting(reason))
    return reason


def _follow(hook: Hook, refusal: PreflightRefusal, request: Request, budget: float) -> Request:
    """Take the next step of a request, if one is due."""
    app = hook.app
    progress, answer = placeholders.progress(app, request)
    if progress in (Progress.DECLINED, Progress.OVERDUE):
        if answer is None:
            return _give_up(app, request, ScaleUp.NO_ANSWER, "", "the time ran out")
        code = ScaleUp.DECLINED if progress is Progress.DECLINED else ScaleUp.TIMED_OUT
        return _give_up(app, request, code, answer.summary, answer.message)

    is_ours = request.by == hook.pod_name or time.time() - request.since > _CREATION_SECONDS
    if progress is Progress.PLACED or (progress is Progress.MISSING and is_ours):
        change = refusal.change._replace(uncounted=request.pods)
        units = in_need_of_room(app.api, change, budget=budget)
        present = placeholders.existing(app).keys() & request.pods
        if any(placeholders.pod_name(request.job, unit) not in present for unit in units):
            return _ask(app, request._replace(by=hook.pod_name), units, present)
        # A pod that would take our room first is about to get a node of its own.
        is_race = any(move.waiting for move in refusal.verdict.placement)
        if progress is Progress.PLACED and units and not is_race:
            return _give_up(app, request, None, "", f"the nodes came, and yet {refusal.reason}")
        if not units:  # The nodes have come since the pre-flight, so another hook is due.
            progress = Progress.PENDING
    waker.start(progress)
    return request


def _ask(
    app: StatefulSetClient, request: Request, units: Sequence[InNeed], present: Collection[str]
) -> Request:
    named = {placeholders.pod_name(request.job, unit): unit for unit in units}
    request = request._replace(pods=sorted({*present, *named}))
    live = app.annotate(app.live(), request.as_changes())
    message = (
        f"asked {' and '.join(request.autoscalers)} for a node for {request.size}, with"
        f" placeholder pods {', '.join(request.pods)}; the units keep running meanwhile"
    )
    logger.info("%s", printable(message))
    record_event(app.api, live.statefulset, f"{request.job[-8:]}-asked", "NodeRequested", message)
    refused = None
    try:
        placeholders.create(app, live, request, [named[n] for n in named if n not in present])
    except (Rejected, Forbidden) as error:
        refused = str(error)
    app.forget()
    recorded = read_request(app.live())
    if recorded is None or recorded.job != request.job or recorded.ended:
        placeholders.delete(app, request)
        raise Conflict("another unit ended the request while we created its placeholders")
    if refused:
        return _give_up(app, request, ScaleUp.PLACEHOLDER_REFUSED, _refuser(refused), refused)
    waker.start(Progress.PENDING)
    return request


def _give_up(
    app: StatefulSetClient, request: Request, code: ScaleUp | None, why: str, said: str
) -> Request:
    result = code.name if code else ""
    request = request._replace(ended=int(time.time()), result=result, why=clip(why, 200))
    live = app.annotate(app.live(), request.as_changes())
    message = f"gave up asking for a node for {request.size}: {said}"
    logger.warning("%s", printable(message))
    key = f"{request.job[-8:]}-ended"
    record_event(app.api, live.statefulset, key, "NodeNotAdded", message, "Warning")
    return _clean_up(app, request)


def _clean_up(app: StatefulSetClient, request: Request) -> Request:
    placeholders.delete(app, request)
    request = request._replace(pods=[])
    app.annotate(app.live(), request.as_changes())
    return request


def _refuser(message: str) -> str:
    """Return the start of the server's message, which names the quota or the policy."""
    message = re.sub(r'^\S+ "[^"]*" is (forbidden|invalid): ', "", message)
    return re.split(r", requested| with binding | denied | in API group", message)[0]
