"""Go on with a recorded resize, and deal with a kubelet that says no."""

from __future__ import annotations

import logging
import time

from ..._errors import Refusal
from ..._preflight.verdict import Answer
from ..._spec.model import Desired, Settings
from ..._statefulset.annotation import Resize
from ..._statefulset.plan import Plan, make_plan
from ..._statefulset.snapshot import Snapshot
from ..._text import printable
from .. import checks, rollback, status
from ..hook import Hook, Trigger
from ..status import Outcome
from ..write import write
from . import steps
from .kubelet import Severity, Stall

logger = logging.getLogger(__name__)


def resume(hook: Hook, live: Snapshot, desired: Desired, trigger: Trigger) -> Outcome | None:
    """Return the outcome, or None after a write that calls for another pass."""
    app, may_start = hook.app, hook.may_start(live, trigger)
    if trigger is Trigger.QUERY and (remembered := hook.recall(live, desired)):
        return remembered
    stall = steps.look(live) if trigger is Trigger.QUERY else steps.drive(app)
    live = app.live()
    resize = live.record.resize
    if stall is None or resize is None:
        return None
    may_turn_round = trigger > Trigger.QUERY and resize.undo is not None
    if may_turn_round and _give_up(hook, live, desired, resize, stall, may_start):
        return None
    hook.forget()
    is_busy = stall.severity is Severity.BUSY
    if is_busy and (rolled_back := rollback.keep_back(hook, desired, Trigger.QUERY)):
        return rolled_back
    # A sibling's kubelet may be the slow one.
    pod = live.pod(hook.pod_name)
    is_ready = pod and status.is_in_force(live, make_plan(live, desired), pod)
    return Outcome("active" if is_ready else "waiting", stall.reason)


def correct_drift(hook: Hook, live: Snapshot, desired: Desired, plan: Plan) -> bool:
    """Resize pods that differ from their own template; report whether that has begun."""
    is_early = steps.why_busy(live) or checks.seconds_until_next_resize(live, desired)
    if hook.has_begun_resize or is_early:
        return False
    if not steps.lagging(live.placed_pods, steps.prepare(live, plan).goal.pods):
        return False
    try:
        checks.check_running_pods(hook, live, desired, plan, live.template)
    except Refusal as refusal:
        logger.warning("a pod differs from its template, and stays so: %s", refusal.reason)
        return False
    return write(hook, live, desired, plan, "in-place") is None


def _give_up(
    hook: Hook, live: Snapshot, desired: Desired, resize: Resize, stall: Stall, may_start: bool
) -> bool:
    """Replace the pods or put them back, if waiting will not do; report whether we have."""
    plan = _plan_if_still_wanted(live, desired, resize)
    is_final = stall.severity >= Severity.REJECTED
    cause = printable(str(stall.reason))
    if plan and _calls_for_new_pods(stall, resize, desired.settings):
        logger.warning("%s; replacing the pods instead", cause)
        try:
            method = checks.check_new_pods(hook, live, desired, plan)
            return write(hook, live, desired, plan, method) is None
        except Refusal:
            if not is_final and stall.severity is not Severity.DEFERRED:
                raise
            is_final = True
    # A deferred resize would take the room of whichever neighbour is replaced next.
    elif plan and stall.severity is Severity.DEFERRED and desired.settings.mode == "in-place":
        is_final = _has_lost_its_room(hook, live, desired)
    if not is_final and (plan or not may_start or stall.severity is Severity.SETTLING):
        return False
    logger.warning("%s; putting the pods back", cause)
    steps.put_back(hook.app, live, stall)
    hook.put_back_for = stall.reason
    return True


def _has_lost_its_room(hook: Hook, live: Snapshot, desired: Desired) -> bool:
    from ..._preflight.check_resize import check_resize

    if checks.policy_for(live, desired) not in ("enforce", "strict"):
        return False
    change = checks.change_of(live, live.template, desired.options)
    budget = desired.settings.preflight_timeout
    verdict = check_resize(hook.app.api, change, live.placed_pods, budget=budget)
    return verdict.answer is Answer.DOES_NOT_FIT


def _plan_if_still_wanted(live: Snapshot, desired: Desired, resize: Resize) -> Plan | None:
    try:
        plan = make_plan(live, desired)
    except Refusal:
        return None
    return plan if plan.amounts == resize.goal.template else None


def _calls_for_new_pods(stall: Stall, resize: Resize, settings: Settings) -> bool:
    if settings.mode == "in-place" or stall.severity in (Severity.SETTLING, Severity.BUSY):
        return False
    patience = {
        Severity.DEFERRED: settings.deferred_timeout,
        Severity.IN_PROGRESS: settings.in_progress_timeout,
    }
    waited = time.time() - resize.since
    return settings.mode == "recreate" or waited >= patience.get(stall.severity, float("-inf"))
