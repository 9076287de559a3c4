"""Take back a change that does not come up, and do not try the same values again.

`prepare` records the way back with each change, and `job` starts a guard that can take it. Hooks
(`in_hook`) and the guard (`guard`) follow one `rule`. A settled hook loads only this and `record`.
"""

from __future__ import annotations

import time

from ..._kube.objects import container_statuses
from ..._kube.units import count
from ..._reasons import Reason
from ..._spec.model import Desired, Options, Settings
from ..._statefulset import health
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.snapshot import Snapshot
from ..._text import digest
from ..hook import Hook, Trigger
from ..status import Outcome
from .record import KEY, Change, has_rolled_out, read_change

KILL_WINDOW = 600
"""Seconds after a change in which OOM kills and evictions are put down to it."""
UNPROVEN = "unproven"
"""The key in a unit's notes that makes a hook look, although it would not read the cluster."""


def digest_of_values(desired: Desired) -> str:
    """Return a digest of what is asked for, whatever the spelling and however it is to be made."""
    amounts = sorted((slot, count(slot.resource, a)) for slot, a in desired.amounts.items())
    return digest([amounts, [(each.container, each.patch) for each in desired.overrides]])


def rolled_back(live: Snapshot) -> Reason | None:
    """Return why the latest change was taken back, if it was."""
    change = read_change(live.statefulset)
    if change is None or change.failure is None:
        return None
    from ..._reasons.rollback import RollbackAdvice, RolledBack

    failure = change.failure
    codes = {
        RolledBack.NO_ROOM: RollbackAdvice.LOWER,
        RolledBack.NO_NODE: RollbackAdvice.CHANGE,
        RolledBack.NOT_CREATED: RollbackAdvice.CHANGE,
        RolledBack.REJECTED: RollbackAdvice.CHANGE,
        RolledBack.NO_SANDBOX: RollbackAdvice.RAISE,
        RolledBack.NOT_STARTED: RollbackAdvice.RAISE,
        RolledBack.OOM_KILLED: RollbackAdvice.RAISE,
        RolledBack.EVICTED: RollbackAdvice.RAISE,
    }
    code = next((code for code in codes if code.name == failure.kind), RolledBack.OTHER)
    advice = codes.get(code, RollbackAdvice.CHANGE)
    reason = code(**failure._asdict())
    return reason.advising(advice(option=failure.option)) if failure.option else reason


def keep_back(hook: Hook, desired: Desired, trigger: Trigger) -> Outcome | None:
    """Return the outcome if these values are not to be tried again. Other values end a rollback."""
    change = read_change(hook.app.live().statefulset)
    if change is None or change.failure is None:
        return None
    if trigger >= Trigger.UPDATE_STATUS:  # Such a hook tells the charm.
        hook.notes.pop(UNPROVEN, None)
    if change.values == digest_of_values(desired):
        from .in_hook import finish

        return finish(hook, desired, change, may_write=trigger > Trigger.QUERY)
    if hook.may_start(hook.app.live(), trigger):
        end(hook.app)
    return None


def end(app: StatefulSetClient) -> None:
    """Forget a rollback, so that its values may be tried again."""
    app.replace_stuck_pods()  # The guard leaves that undone once the record has gone.
    if rolled_back(app.live()):
        app.annotate(app.live(), {KEY: None})


def has_failed(hook: Hook, options: Options, settings: Settings | None) -> bool:
    """Report whether the latest change has been taken back, or is due to be. It writes nothing."""
    if rolled_back(hook.app.live()):
        hook.notes.pop(UNPROVEN, None)
        return True
    return take_back_if_due(hook, options, settings, dry_run=True)


def take_back_if_due(
    hook: Hook, options: Options, settings: Settings | None, *, dry_run: bool = False
) -> bool:
    """Take the latest change back if it has failed; report whether to read again.

    `settings` is None while the config is invalid. A dry run only reports whether it is due.
    """
    live = hook.app.live()
    change = note_if_unproven(hook)
    if change is None or (has_rolled_out(change, live.statefulset) and not _shows_harm(hook)):
        return False
    from .in_hook import watch

    return watch(hook, change, options, settings, dry_run)


def note_if_unproven(hook: Hook) -> Change | None:
    """Return the latest change if it may yet fail. Until it cannot, every hook looks at it."""
    statefulset = hook.app.live().statefulset
    change = read_change(statefulset)
    if change and change.failure:  # The note stays until the charm has heard of it.
        return None
    if change:
        lowers_limit = any(a.side == "limits" and not a.is_raised for a in change.amounts)
        # An update-status may come some time after the last of the kills that count.
        is_recent = time.time() < change.since + 2 * KILL_WINDOW
        if (lowers_limit and is_recent) or not has_rolled_out(change, statefulset):
            hook.notes[UNPROVEN] = "yes"
            return change
    hook.notes.pop(UNPROVEN, None)
    return None


def _shows_harm(hook: Hook) -> bool:
    statuses = (each for pod in hook.app.live().pods for each in container_statuses(pod))
    return bool(hook.notes.get("evictions") or any(map(health.ends, statuses)))
