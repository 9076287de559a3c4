"""A running unit's part in a rollback: all that the guard does, and what it leaves to hooks."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._errors import Conflict, Forbidden, Refusal, Rejected
from .._guard import diagnose
from .._guard.blame import NewPods
from .._guard.record import ROLLBACK, ChangedAmount, RecordedChange, RollbackCause
from .._guard.undo import Undo
from .._kube import kinds, objects
from .._kube.amounts import amounts_of, with_default_requests
from .._kube.client import Api
from .._kube.objects import Json, Slot, name_of
from .._kube.units import count, same_amount
from .._quantity import Quantity
from .._reasons import Reason
from .._reasons.rollback import RollbackAdvice, RolledBack
from .._spec.model import Desired, Settings
from .._spec.recorded import read_recorded
from .._spec.settings import DEFAULT, merge_settings, with_valid_choices
from .._text import digest, printable
from . import observe, refresh, report, workload, writes
from .actions import Action, Purpose, Write, WriteRequest
from .hook import Hook
from .outcome import Outcome, is_field_conflict
from .plan import amounts_in, amounts_with
from .snapshot import Snapshot
from .state import Resize, Size

if TYPE_CHECKING:
    from .._kube import types as k8s

KILL_WINDOW = 600
"""Seconds after a change in which OOM kills and evictions are put down to it."""

_ADVICE = {
    RolledBack.NO_ROOM: RollbackAdvice.LOWER,
    RolledBack.NO_NODE: RollbackAdvice.CHANGE,
    RolledBack.NOT_CREATED: RollbackAdvice.CHANGE,
    RolledBack.REJECTED: RollbackAdvice.CHANGE,
    RolledBack.NO_SANDBOX: RollbackAdvice.RAISE,
    RolledBack.NOT_STARTED: RollbackAdvice.RAISE,
    RolledBack.OOM_KILLED: RollbackAdvice.RAISE,
    RolledBack.EVICTED: RollbackAdvice.RAISE,
}
_OBSTACLES = (Conflict, Forbidden, Rejected)


def digest_of_values(desired: Desired) -> str:
    """Return a digest of what is asked for, whatever the spelling and however it is to be made."""
    amounts = sorted((slot, count(slot.resource, a)) for slot, a in desired.amounts.items())
    return digest([amounts, [(each.container, each.patch) for each in desired.overrides]])


def seconds_allowed(settings: Settings) -> float | None:
    """Return how long a new pod may fail to come up, or None if rollback is switched off."""
    return None if settings.preflight == "off" else settings.rollback_after


def rolled_back(live: Snapshot) -> Reason | None:
    """Return why the latest change was rolled back, if it was."""
    if not (cause := live.change and live.change.failure):
        return None
    code = next((code for code in _ADVICE if code.name == cause.kind), RolledBack.OTHER)
    reason, advice = code(**cause._asdict()), _ADVICE.get(code, RollbackAdvice.CHANGE)
    return reason.advising(advice(option=cause.option)) if cause.option else reason


def unproven(live: Snapshot) -> RecordedChange | None:
    """Return the latest change if it may yet fail. Until it cannot, every hook looks at it."""
    change = live.change
    if change is None or change.failure:
        return None
    lowers_limit = any(each.side == "limits" and not each.is_raised for each in change.amounts)
    # An update-status may come some time after the last of the kills that count.
    may_hurt = lowers_limit and live.now < change.since + 2 * KILL_WINDOW
    return change if may_hurt or not change.has_rolled_out(live.statefulset) else None


def has_failed(hook: Hook, live: Snapshot) -> bool:
    """Report whether the latest change has been rolled back, or is due to be."""
    action = if_due(hook, live)
    return bool(rolled_back(live) or (action and action.purpose is Purpose.ROLL_BACK))


def if_due(hook: Hook, live: Snapshot) -> Write | None:
    """Roll the latest change back if it has failed."""
    if (change := unproven(live)) is None:
        return None
    try:
        for error in filter(None, (each.error for each in live.attempts(Purpose.ROLL_BACK))):
            if is_field_conflict(error) or not isinstance(error, Conflict):
                raise error
        return _watch(hook, live, change)
    except (Refusal, *_OBSTACLES) as error:
        live.log(logging.WARNING, f"cannot take the last change back: {printable(str(error))}")
        return None


def keep_back(hook: Hook, live: Snapshot) -> Action | Outcome | None:
    """Finish a rollback, and do not try its values again. Other values end it."""
    change = live.change
    if change is None or (cause := change.failure) is None:
        return None
    if change.values != digest_of_values(hook.desired):
        return end(live) if refresh.may_start(hook, live) else None

    left = {uid for uid, _ in live.record.leftovers}
    limited = [pod for pod in live.placed_pods if pod["metadata"]["uid"] in left]
    if hook.may_write and (action := _finish(hook, live, change, cause, limited)):
        return action
    reason = rolled_back(live)
    if hook.pod_name in map(name_of, limited):
        reason = RolledBack.LIMIT_STAYS(what=cause.what, pod=hook.pod_name)
    return Outcome("blocked", reason, not workload.is_being_replaced(hook, live))


def end(live: Snapshot) -> Action:
    """Forget a rollback, so that its values may be tried again."""
    # The guard leaves stuck pods alone once the record has gone.
    return writes.replace_stuck_pods(live) or Write(
        Purpose.UPDATE_RECORDS, [writes.annotate(live, {ROLLBACK: None})]
    )


def restart_key(pod: k8s.Pod, container: str) -> str:
    """Return a container's key in `RecordedChange.restarts`."""
    return f"{pod['metadata']['uid']}/{container}"


def kills_at_lowered_limits(
    live: Snapshot, change: RecordedChange
) -> Iterator[tuple[k8s.Pod, ChangedAmount, diagnose.OomKills]]:
    """Yield the OOM kills since the change, at each memory limit that it lowered."""
    for pod in live.pods:
        for limit in _lowered(change, pod, "memory"):
            kills = diagnose.oom_kills(pod).get(limit.container)
            if kills and limit.container not in change.failing:
                times = kills.times - change.restarts.get(restart_key(pod, limit.container), 0)
                if times > 0:
                    yield pod, limit, kills._replace(times=times)


def _watch(hook: Hook, live: Snapshot, change: RecordedChange) -> Write | None:
    pod, resize = live.pod(hook.pod_name), live.record.resize
    evictions = [*_evictions(hook, live, change, pod)] if pod else []
    statuses = (each for pod in live.pods for each in objects.container_statuses(pod))
    shows_harm = evictions or any(map(diagnose.exits, statuses))
    if change.has_rolled_out(live.statefulset) and not shows_harm:
        return None
    # Older code heeds the operator, but not its own settings, and leaves the record as it is.
    is_old_code = pod is not None and refresh.runs_old_code(live, pod)
    settings = hook.desired.settings
    if is_old_code or not hook.is_valid:
        recorded = read_recorded(live.changes)
        mode = (merge_settings(*recorded) if recorded else DEFAULT).mode
        settings = Settings(mode, rollback_after=change.after)
    after = seconds_allowed(with_valid_choices(settings, hook.desired.config, live.annotations))
    timed = change._replace(after=after or change.after)
    new_pods = NewPods(timed, live.statefulset, live.pods, live.now)
    # If its pods never become Ready, one that is Pending next month would be put down to it.
    if live.now > change.since + 2 * KILL_WINDOW and new_pods.have_started():
        after = None
    # A kubelet may have refused the resize, and then the pods have been put back.
    is_back = change.in_place and not resize and live.our_amounts == amounts_in(change.previous)
    if after is not None and not is_back:
        causes = (*_oom_loops(live, change), *evictions)
        if cause := causes[0] if causes else _failure_to_start(live, change, new_pods):
            return _roll_back(live, change, cause, bool(resize) or settings.mode == "in-place")
    if after == change.after or is_old_code:
        return None
    # The guard reads no config, so the record tells it of the new time.
    record = None if after is None else {**live.changes[ROLLBACK], "after": after}
    return Write(Purpose.UPDATE_RECORDS, [writes.annotate(live, {ROLLBACK: record})])


def _failure_to_start(
    live: Snapshot, change: RecordedChange, new_pods: NewPods
) -> RollbackCause | None:
    resized = live.pods if change.in_place else ()
    problems = [
        problem
        for pod in resized
        for problem in new_pods.not_started(
            name_of(pod), live.diagnose(pod)._replace(since=change.since)
        )
    ]
    if not change.has_rolled_out(live.statefulset):
        problems += new_pods.problems(
            lambda name: live.ask(observe.events_about, name),
            lambda: live.ask(_why_refused, change),
        )[:1]
    for problem in problems:
        if problem.cause.time <= live.now:
            return problem.cause._replace(time=live.now)
        live.log(logging.INFO, printable(problem.describe()))
    return None


def _why_refused(api: Api, live: Snapshot, change: RecordedChange) -> str:
    def try_pod(pod: Json) -> str:
        try:
            api.dry_run_create(kinds.POD, pod, live.namespace)
        except Rejected as error:
            return str(error)
        return ""

    def try_apply(body: Json) -> Json:
        where = kinds.STATEFULSET, live.name, body, live.namespace
        return api.apply(*where, force=undo.force, dry_run=True)

    undo = Undo(change, live.statefulset)
    return undo.why_refused(try_pod, try_apply)


def _oom_loops(live: Snapshot, change: RecordedChange) -> Iterator[RollbackCause]:
    """Yield a cause for each container whose third OOM kill came soon after the change."""
    for pod, limit, kills in kills_at_lowered_limits(live, change):
        # Only the last kill has a time. The kubelet's back-off says how much earlier the third was.
        later_kills = range(1, min(kills.times, 20) - diagnose.LOOP + 1)
        third = kills.last - sum(min(10 * 2**number, 300) for number in later_kills)
        if kills.times >= diagnose.LOOP and third <= change.since + KILL_WINDOW:
            detail = f"container {limit.container} was OOM-killed {kills.times} times"
            yield _cause("OOM_KILLED", limit, pod, detail, live.now)


def _evictions(
    hook: Hook, live: Snapshot, change: RecordedChange, pod: k8s.Pod
) -> Iterator[RollbackCause]:
    """Yield a cause if this unit was evicted three times soon after the change."""
    for limit in _lowered(change, pod, "ephemeral-storage"):
        times = report.eviction_times(hook, live, pod)
        soon = sum(0 <= each - int(change.since) <= KILL_WINDOW for each in times)
        if soon >= diagnose.LOOP:
            detail = f"it was evicted {soon} times for that limit"
            yield _cause("EVICTED", limit, pod, detail, live.now)


def _lowered(change: RecordedChange, pod: k8s.Pod, resource: str) -> Iterator[ChangedAmount]:
    """Yield the limits that the change lowered or first set, and that this pod has."""
    for each in change.amounts if name_of(pod) in change.pods else ():
        if (each.side, each.resource) == ("limits", resource) and not each.is_raised:
            actual = amounts_of(pod).get(Slot(each.container, "limits", resource))
            if same_amount(resource, actual, Quantity(each.amount)):
                yield each


def _cause(kind: str, limit: ChangedAmount, pod: k8s.Pod, detail: str, now: float) -> RollbackCause:
    return RollbackCause(kind, limit.describe(), limit.option, name_of(pod), detail, now)


def _roll_back(
    live: Snapshot, change: RecordedChange, cause: RollbackCause, must_stay: bool
) -> Write:
    """A change in place goes back in place, unless only a new pod can lose its first limit."""
    undo = Undo(change, live.statefulset)
    request = WriteRequest("apply", kinds.STATEFULSET, live.name, undo.body(cause), undo.force)
    back = _resize_back(live, change) if change.in_place else None
    if back and (must_stay or not back.added_limits):
        record = live.record._replace(resize=back, infeasible=None)
        request = writes.annotate(live, {ROLLBACK: change._replace(failure=cause)}, record)
    event = undo.event(cause, live.now)
    requests = [request, writes.record_event(event)]
    return Write(Purpose.ROLL_BACK, requests, tolerated=_OBSTACLES, warning=event["message"])


def _resize_back(live: Snapshot, change: RecordedChange) -> Resize:
    """A running pod can lose neither a limit nor a request, but a request of zero is none."""
    before = with_default_requests(amounts_with(live, change.previous))
    slots = {
        Slot(each.container, "limits" if each.side == "limits" else "requests", each.resource)
        for each in change.amounts
    }
    added = frozenset(slot for slot in slots if slot.side == "limits" and slot not in before)
    pods = {slot: before.get(slot, Quantity("0")) for slot in slots - added}
    return Resize(Size(amounts_in(change.previous), pods), None, round(live.now, 3), added)


def _finish(
    hook: Hook,
    live: Snapshot,
    change: RecordedChange,
    cause: RollbackCause,
    limited: list[k8s.Pod],
) -> Action | None:
    """Replace the pods that a rollback leaves stuck, or with a limit that they must lose."""
    stale = [pod for pod in live.pods if live.is_behind(pod) and not live.is_held_back(pod)]
    if not all(map(objects.is_terminating, stale)):
        # Whoever rolled it back may have been killed before its Event.
        if live.now < cause.time + KILL_WINDOW and not live.has_done(Purpose.ROLL_BACK):
            event = Undo(change, live.statefulset).event(cause, live.now)
            return Write(Purpose.ROLL_BACK, [writes.record_event(event)])
        if action := writes.replace_stuck_pods(live):
            return action
    harmed = [pod for pod in limited if name_of(pod) == cause.pod or not objects.is_ready(pod)]
    if harmed and hook.desired.settings.mode != "in-place":
        return Write(Purpose.REPLACE_PODS, writes.delete_pods(harmed))
    return None
