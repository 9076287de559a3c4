"""What a hook may still have to do when the template needs no change."""

from __future__ import annotations

import contextlib

from .._errors import ClusterError, Conflict, Refusal
from .._kube.objects import revision_of
from .._spec import recorded
from .._spec.model import Desired, Options
from .._statefulset.annotation import ANNOUNCED, SCALE_UP
from .._statefulset.plan import Plan, make_plan
from .._statefulset.snapshot import Snapshot
from . import rollback
from .hook import Hook, Trigger
from .status import is_in_force


def look_after(hook: Hook, live: Snapshot, desired: Desired, plan: Plan, trigger: Trigger) -> bool:
    """See to our records, and to pods that lack the template; report whether to read again."""
    app, may_start = hook.app, hook.may_start(live, trigger)
    hook.forget()
    if may_start and stop_asking_for_nodes(hook):
        return True
    if plan.hand_back is not None:
        app.hand_back(plan.hand_back)
        return True
    # An undone change brings a revision back, and the next refresh must not doubt its pods.
    outdated = tuple(name for name in live.record.outdated if name != live.newest_revision)
    record = live.record._replace(overrides=plan.record.overrides, outdated=outdated)
    # Only a lost annotation leaves the partition held without a step.
    if live.we_hold_partition or record != live.record:
        app.write(live, plan.owned, record, force=plan.force)
        return True
    # A unit that is behind may run older code, whose record would replace that of the newer.
    pod = live.pod(hook.pod_name)
    is_current = may_start and pod and not live.is_behind(pod)
    if is_current and trigger is Trigger.CONFIG and (news := recorded.news(desired, live.changes)):
        with contextlib.suppress(ClusterError):  # Only the command reads it, so it can wait.
            app.annotate(live, news)

    # If a change undoes one that never reached this pod, no restart brings it a new hook.
    last_seen = live.statefulset["status"].get("updateRevision")
    if live.newest_revision is None and pod and revision_of(pod) != last_seen:
        app.wait_for_controller()
    app.replace_stuck_pods()
    if app.live() is not live and make_plan(app.live(), desired).changed:
        return True

    live = app.live()
    current = [pod for pod in live.placed_pods if not live.is_behind(pod)]
    has_drifted = not all(is_in_force(live, plan, pod) for pod in current)
    if has_drifted and may_start and desired.settings.mode != "recreate":
        from .in_place.resume import correct_drift

        return correct_drift(hook, live, desired, plan)
    return False


def finish(hook: Hook, desired: Desired) -> bool:
    """Leave no announcement, and no change that has failed; report whether to read again."""
    live = hook.app.live()
    if ANNOUNCED in live.changes:
        from .turn import announcement_of

        if hook.turn or announcement_of(live.statefulset) is None:
            try:
                hook.app.annotate(live, {ANNOUNCED: None})
            except Conflict:
                return True
    # This comes last, so that a newer change wins over the rollback of an older one.
    return rollback.take_back_if_due(hook, desired.config, desired.settings)


def reclaim_undone_fields(hook: Hook, live: Snapshot) -> bool:
    """Own our fields again after a `kubectl rollout undo`; report whether there were any."""
    for entry in live.statefulset["metadata"].get("managedFields") or ():
        # kubectl's other commands have a manager of their own, or use server-side apply.
        if (entry.get("manager"), entry.get("operation")) == ("kubectl", "Update"):
            from .._statefulset.rollout_undo import reclaim

            if patch := reclaim(live.statefulset, entry):
                hook.app.hand_back(patch)
                return True
    return False


def stop_asking_for_nodes(hook: Hook, unless_for: Desired | None = None) -> bool:
    """Withdraw a request to the autoscaler, and its placeholders; report whether there was one."""
    if SCALE_UP not in hook.app.live().changes:
        return False
    from .scale_up.steps import withdraw

    return withdraw(hook.app, unless_for)


def leave_nothing_stuck(hook: Hook, options: Options) -> None:
    """When the config is invalid, still take a change back, and leave no resize or pod stuck."""
    with contextlib.suppress(ClusterError, Refusal):
        hook.read()
        rollback.take_back_if_due(hook, options, None)
        if hook.read().record.resize:
            from .in_place.steps import drive

            drive(hook.app)
        stop_asking_for_nodes(hook)
        hook.app.replace_stuck_pods()
