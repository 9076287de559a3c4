"""The reconcile loop: read, plan, check, write, report. The charm has built `Desired` already."""

from __future__ import annotations

from .._errors import Conflict, Forbidden, OutOfTime, Refusal
from .._reasons import Reason
from .._reasons.reconcile import Fault
from .._spec.model import Desired
from .._spec.settings import OPERATORS, with_annotations
from .._statefulset.plan import make_plan
from . import rollback, status, upkeep
from .hook import Hook, Trigger
from .report import report
from .status import Outcome

_MAX_PASSES = 12
"""How often one hook reads again, after a write of its own or after losing a race."""


def reconcile(hook: Hook, desired: Desired, trigger: Trigger) -> Outcome:
    """Go as far towards what is desired as the trigger allows, and say where the unit stands."""
    has_conflicted = False
    for _ in range(_MAX_PASSES):
        try:
            outcome = _one_pass(hook, desired, trigger)
        except Conflict as error:
            # Where a field's owner is hidden from us, reading again would not help.
            if has_conflicted and error.status.get("details", {}).get("causes"):
                return status.blocked(Fault.FIELD_CONFLICT(error=error))
            has_conflicted = True
            hook.app.pause()
            continue
        except Forbidden:
            if hook.needs_trust(desired):
                raise
            return Outcome("active")
        except (Refusal, OutOfTime) as error:
            outcome = status.after_error(error, hook.app.name)
            hook.remember(hook.app.live(), desired, outcome)
        if outcome and not (trigger > Trigger.QUERY and upkeep.finish(hook, desired)):
            return outcome
    return status.waiting(Fault.KEEPS_CHANGING())


def _one_pass(hook: Hook, desired: Desired, trigger: Trigger) -> Outcome | None:
    """Return the outcome, or None after a write, which calls for another pass."""
    # Read, and finish what an earlier hook has left.
    live = hook.read(patient=hook.should_wait_for_roles(desired, trigger))
    may_start = hook.may_start(live, trigger)
    rollback.note_if_unproven(hook)
    if trigger > Trigger.QUERY and upkeep.reclaim_undone_fields(hook, live):
        return None
    if may_start and upkeep.stop_asking_for_nodes(hook, unless_for=desired):
        return None
    if live.record.resize:
        from .in_place.resume import resume

        return resume(hook, live, desired, trigger)
    if rolled_back := rollback.keep_back(hook, desired, trigger):
        return rolled_back

    # Plan. Most hooks find no change, and only report.
    live = hook.app.live()
    plan = make_plan(live, desired)
    if not plan.changed:
        if trigger > Trigger.QUERY and upkeep.look_after(hook, live, desired, plan, trigger):
            return None
        # The operator must hear of a typo before the change that would need the annotation.
        with_annotations(desired.settings, {**live.annotations, OPERATORS["preflight"][1]: ""})
        return report(hook, desired, plan)
    if not may_start and (remembered := hook.recall(live, desired)):
        return remembered

    # Check. A settled hook imports neither this stage nor the next.
    from .checks import check
    from .write import write

    method = check(hook, live, desired.for_change(plan.changed_slots), plan, may_start)
    if isinstance(method, Reason):
        return status.waiting(method)
    if not may_start:
        hook.remember(live, desired, None)
        return status.of_unstarted_change(live, hook.pod_name)

    # Write. The next pass reports.
    not_our_turn = write(hook, live, desired, plan, method)
    if outcome := not_our_turn and status.waiting(not_our_turn):
        hook.remember(hook.app.live(), desired, outcome)  # Or later hooks would stop the workload.
    return outcome
