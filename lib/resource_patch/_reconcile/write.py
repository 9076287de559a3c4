"""Make a change that has passed its check."""

from __future__ import annotations

import logging

from .._reasons import Reason
from .._spec import recorded
from .._spec.model import Desired
from .._statefulset.annotation import ANNOUNCED, SCALE_UP
from .._statefulset.plan import Plan
from .._statefulset.snapshot import Snapshot
from .checks import Method, turn_of
from .hook import Hook
from .rollback.prepare import guarded

logger = logging.getLogger(__name__)


def write(
    hook: Hook, live: Snapshot, desired: Desired, plan: Plan, method: Method
) -> Reason | None:
    """Apply the new template, or record a resize in place for the next pass to carry out.

    Return None, or the reason why it is not our turn.
    """
    taken = turn_of(hook).take(live)
    if isinstance(taken, Reason):
        return taken
    app, live = hook.app, taken
    changes = {**recorded.entry(desired), ANNOUNCED: None, SCALE_UP: None}
    if SCALE_UP in live.changes:
        from .scale_up.steps import free_the_room

        free_the_room(app)
    if method == "rollout":
        with guarded(app, live, desired, plan, in_place=False) as way_back:
            turn_of(hook).confirm()
            app.write(live, plan.owned, plan.record, changes=changes | way_back, force=plan.force)
        hook.has_begun_rollout = True
        logger.info("patched StatefulSet %s: %s", app.name, plan.describe())
    else:
        from .in_place import steps

        with guarded(app, live, desired, plan, in_place=True) as way_back:
            turn_of(hook).confirm()
            steps.begin(app, live, plan, changes | way_back)
        hook.has_begun_resize = True
        logger.info("resizing the pods of %s in place: %s", app.name, plan.describe())
    hook.forget()
    return None
