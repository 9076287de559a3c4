"""What a hook does next. The rules stand in their order, and the first that applies wins."""

from __future__ import annotations

from .. import _stored
from .._errors import ClusterError, OutOfTime, Refusal
from .._kube.objects import revision_of
from .._spec import recorded
from .._spec.settings import OPERATORS, with_annotations
from . import checked, refresh, report, rollback, rollout_undo, workload, writes
from .actions import Action, Purpose, Write
from .hook import Hook, Trigger
from .outcome import Outcome, after_error
from .plan import Plan, make_plan
from .resize import steps as resize_steps
from .scale_up import request as node_request
from .snapshot import Snapshot
from .state import ANNOUNCED, SCALE_UP, Announcement


def decide(hook: Hook, live: Snapshot) -> Action | Outcome:
    """Return the next action towards what is desired or, if there is none, how the unit stands."""
    try:
        step = _towards_desired(hook, live)
    except (Refusal, OutOfTime) as error:
        step = checked.remember(hook, live, after_error(error, live.name))
    if not isinstance(step, Outcome):
        return step
    # The rollback comes last, so that a newer change wins over that of an older one.
    last = hook.may_write and (_withdraw_announcement(live) or rollback.if_due(hook, live))
    if last:
        return last
    return workload.with_start(hook, live, step)._replace(is_settled=_is_settled(live, step))


def while_invalid(hook: Hook, live: Snapshot) -> Action | None:
    """With an invalid config, still roll a change back, and leave no resize or pod stuck."""
    if action := rollback.if_due(hook, live):
        return action
    if resize := live.record.resize:
        step = resize_steps.advance(live, resize, hook.charm_refresh)
        if isinstance(step, Action):
            return step
    return node_request.withdraw(live) or writes.replace_stuck_pods(live)


def _towards_desired(hook: Hook, live: Snapshot) -> Action | Outcome:
    may_start = refresh.may_start(hook, live)
    if hook.may_write and (action := rollout_undo.reclaim_fields(live)):
        return action
    if may_start and (action := node_request.withdraw(live, unless_for=hook.desired)):
        return action
    # Only a hook that has a change to make or to finish loads the pre-flight.
    if resize := live.record.resize:
        from .resize import resume

        return resume.resume(hook, live, resize)
    if step := rollback.keep_back(hook, live):
        return step
    plan = make_plan(live, hook.desired)
    if not plan.changed:
        if hook.may_write and (action := _keep_in_step(hook, live, plan, may_start)):
            return action
        # The operator must hear of a typo before the change that would need the annotation.
        with_annotations(hook.desired.settings, {**live.annotations, OPERATORS["preflight"][1]: ""})
        return report.of_unit(hook, live, plan)
    if not may_start and (outcome := checked.recall(hook, live)):
        return outcome
    from . import change

    return change.start(hook, live, plan, may_start)


def _keep_in_step(hook: Hook, live: Snapshot, plan: Plan, may_start: bool) -> Action | None:
    """When the template needs no change, see to our records and to the pods that lack it."""
    if may_start and (action := node_request.withdraw(live)):
        return action
    if plan.hand_back is not None:
        return writes.change_owners(live, plan.hand_back)
    if action := _update_record(live, plan) or (may_start and _record_config(hook, live)):
        return action

    # If a change undoes one that never reached this pod, no restart brings it a new hook.
    pod, last_seen = live.pod(hook.pod_name), live.statefulset["status"].get("updateRevision")
    if pod and revision_of(pod) != last_seen and (pause := writes.await_controller(live)):
        return pause
    if action := writes.replace_stuck_pods(live):
        return action

    current = [pod for pod in live.placed_pods if not live.is_behind(pod)]
    has_drifted = not all(report.is_in_force(live, plan, pod) for pod in current)
    if has_drifted and may_start and hook.desired.settings.mode != "recreate":
        from . import change

        return change.correct_drift(hook, live, plan)
    return None


def _update_record(live: Snapshot, plan: Plan) -> Write | None:
    # An undone change brings a revision back, and the next refresh must not doubt its pods.
    outdated = tuple(name for name in live.record.outdated if name != live.newest_revision)
    record = live.record._replace(overrides=plan.record.overrides, outdated=outdated)
    # Only a lost annotation leaves the partition held without a resize.
    if record == live.record and not live.we_hold_partition:
        return None
    return Write(Purpose.UPDATE_RECORDS, [writes.apply(live, plan.owned, record, force=plan.force)])


def _record_config(hook: Hook, live: Snapshot) -> Write | None:
    # A unit that is behind may run older code, whose record would replace that of the newer.
    pod = live.pod(hook.pod_name)
    if hook.trigger is not Trigger.CONFIG or pod is None or live.is_behind(pod):
        return None
    news = recorded.news(hook.desired, live.changes)
    if not news or live.attempts(Purpose.RECORD_CONFIG, news):
        return None
    # Only the command reads it, so it can wait.
    return Write(Purpose.RECORD_CONFIG, [writes.annotate(live, news)], news, (ClusterError,))


def _is_settled(live: Snapshot, outcome: Outcome) -> bool:
    is_changing = rollback.unproven(live) or live.changes.keys() & {ANNOUNCED, SCALE_UP}
    is_rolling = live.lacks_pods or any(live.is_behind(pod) for pod in live.pods)
    return outcome.state == "active" and not (outcome.reason or is_changing or is_rolling)


def _withdraw_announcement(live: Snapshot) -> Write | None:
    """Leave no announcement behind, unless it is that of another unit which is still at work."""
    if ANNOUNCED not in live.changes:
        return None
    announced = _stored.read(Announcement, live.changes[ANNOUNCED])
    if announced and announced.holds(live.now) and not live.attempts(Purpose.ANNOUNCE):
        return None
    return Write(Purpose.UPDATE_RECORDS, [writes.annotate(live, {ANNOUNCED: None})])
