"""A running unit's part in a rollback: all that the guard does, and what it leaves to hooks."""

from __future__ import annotations

import contextlib
import logging
import time

from ..._errors import Conflict, Forbidden, NotFound, Refusal, Rejected
from ..._kube.amounts import with_default_requests
from ..._kube.objects import SIDES, Slot, is_ready, is_terminating, name_of
from ..._quantity import Quantity
from ..._reasons.rollback import RolledBack
from ..._spec.model import Desired, Options, Settings
from ..._spec.recorded import read_recorded
from ..._spec.settings import DEFAULT, merge_settings, with_valid_choices
from ..._statefulset.annotation import Resize, Size
from ..._statefulset.snapshot import Snapshot
from ..._text import printable
from ..hook import Hook
from ..refresh import runs_old_code
from ..status import Outcome
from ..workload import is_being_replaced
from . import KILL_WINDOW, kills, rolled_back
from .prepare import amounts_before, our_amounts, seconds_allowed
from .record import KEY, Change, Failure, has_rolled_out
from .rule import start_errors
from .undo import Rollback

logger = logging.getLogger(__name__)


def watch(
    hook: Hook, change: Change, options: Options, settings: Settings | None, dry_run: bool
) -> bool:
    """Take a change back if it has failed; report whether to read again."""
    try:
        return _watch(hook, change, options, settings, dry_run)
    except (Conflict, Forbidden, Refusal, Rejected) as error:
        # A conflict with no causes is a lost race. One with causes is another manager's field.
        if isinstance(error, Conflict) and not error.status.get("details", {}).get("causes"):
            hook.app.pause()
            return True
        logger.warning("cannot take the last change back: %s", printable(str(error)))
        return False


def _watch(
    hook: Hook, change: Change, options: Options, settings: Settings | None, dry_run: bool
) -> bool:
    app, live = hook.app, hook.app.live()
    resize, pod = live.record.resize, live.pod(hook.pod_name)
    # Older code heeds the operator, but not its own settings, and leaves the record as it is.
    is_old_code = pod is not None and runs_old_code(live, pod)
    if settings is None or is_old_code:
        recorded = read_recorded(live.changes)
        mode = (merge_settings(*recorded) if recorded else DEFAULT).mode
        settings = Settings(mode, rollback_after=change.after)
    after = seconds_allowed(with_valid_choices(settings, options, live.annotations))
    rollback = _rollback(hook, live, change._replace(after=after or change.after))
    # If its pods never become Ready, one that is Pending next month would be put down to it.
    if time.time() > change.since + 2 * KILL_WINDOW and rollback.new_pods.have_started():
        after = None
    # A kubelet may have refused the resize, and then the pods have been put back.
    is_back = change.in_place and not resize and live.our_amounts == our_amounts(change.previous)
    failure = None if after is None or is_back else _failure(hook, live, change, rollback)
    if dry_run:
        return failure is not None
    if failure is None:
        if after == change.after or is_old_code:
            return False
        # The guard reads no config, so the record tells it of the new time.
        app.annotate(live, {KEY: None if after is None else {**live.changes[KEY], "after": after}})
        return True

    back = _resize_back(live, change) if change.in_place else None
    must_stay = resize or settings.mode == "in-place"
    if back and (must_stay or not back.added_limits):
        changes = {KEY: change._replace(failure=failure).as_json()}
        app.annotate(live, changes, live.record._replace(resize=back, infeasible=None))
        rollback.announce(failure)
    else:
        app.forget()
        rollback.take_back(failure)
        app.replace_stuck_pods()
    return True


def finish(hook: Hook, desired: Desired, change: Change, *, may_write: bool) -> Outcome:
    """Replace the pods that a rollback leaves stuck, and return the unit's outcome."""
    app, failure = hook.app, change.failure
    live = app.live()
    assert failure is not None
    reason, is_recent = rolled_back(live), time.time() < failure.time + KILL_WINDOW
    left = {uid for uid, _ in live.record.leftovers}
    limited = [pod for pod in live.placed_pods if pod["metadata"]["uid"] in left]
    stale = [pod for pod in live.pods if live.is_behind(pod) and not live.is_held_back(pod)]
    if may_write and not all(map(is_terminating, stale)):
        if is_recent:  # Whoever took it back may have been killed.
            _rollback(hook, live, change).announce(failure)
        app.replace_stuck_pods()
    if may_write and desired.settings.mode != "in-place":
        for pod in [p for p in limited if name_of(p) == failure.pod or not is_ready(p)]:
            app.forget()
            with contextlib.suppress(Conflict, NotFound):
                app.api.delete(app.pod_path(name_of(pod)), {"uid": pod["metadata"]["uid"]})
            limited.remove(pod)
    if hook.pod_name in map(name_of, limited):
        reason = RolledBack.LIMIT_STAYS(what=failure.what, pod=hook.pod_name)
    return Outcome("blocked", reason, can_start_workload=not is_being_replaced(hook))


def _rollback(hook: Hook, live: Snapshot, change: Change) -> Rollback:
    return Rollback(hook.app.api, Rejected, change, live.statefulset, live.pods)


def _failure(hook: Hook, live: Snapshot, change: Change, rollback: Rollback) -> Failure | None:
    if failure := kills.oom_loop(live, change):
        return failure
    pod, evictions = live.pod(hook.pod_name), map(float, hook.notes.get("evictions", "").split())
    if pod and (failure := kills.eviction_loop(change, pod, evictions)):
        return failure

    now = time.time()
    problems = [
        rollback.new_pods.runtime_problem(name_of(pod), *error, change.since)
        for pod in (live.pods if change.in_place else ())
        for error in start_errors(pod)
    ]
    if not has_rolled_out(change, live.statefulset):
        problems += filter(None, [rollback.first_problem(now)])
    for failure, why_wait in problems:
        if failure.time <= now:
            return failure._replace(time=now)
        why, detail = why_wait or "it may yet come up", printable(failure.detail)
        logger.info("leaving pod %s for now, as %s: %s", failure.pod, why, detail)
    return None


def _resize_back(live: Snapshot, change: Change) -> Resize:
    """A running pod can lose neither a limit nor a request, but a request of zero is none."""
    before = with_default_requests(amounts_before(live, change.previous))
    slots = {Slot(a.container, SIDES[a.side == "limits"], a.resource) for a in change.amounts}
    added = frozenset(slot for slot in slots if slot.side == "limits" and slot not in before)
    pods = {slot: before.get(slot, Quantity("0")) for slot in slots - added}
    return Resize(Size(our_amounts(change.previous), pods), None, round(time.time(), 3), added)
