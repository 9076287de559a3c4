"""Make a change in the way that the mode asks: by a rollout, in place, or one after the other."""

from __future__ import annotations

import logging
import math
import time
from typing import TYPE_CHECKING

from .._desired.model import Desired, Settings
from .._errors import Refusal, Rejected
from .._kube.objects import Obj
from .._statefulset.annotation import Resize
from .._statefulset.client import StatefulSetClient
from .._statefulset.plan import Plan, make_plan
from .._statefulset.snapshot import Snapshot
from .._text import digest, printable
from .checks import PreflightRefusal, enforce, log_refusal, new_template, policy_for, vet_rollout
from .status import RETRYING, ROLLING_OUT, Outcome, rejection_cause, waiting

if TYPE_CHECKING:
    from .in_place.kubelet import Stall

logger = logging.getLogger(__name__)


class Changer:
    """Its methods return a Waiting outcome, raise `Refusal`, or return None after a write."""

    def __init__(self, app: StatefulSetClient) -> None:
        self._app = app
        self._vetted: dict[str, Refusal | None] = {}
        self._has_begun_resize = False
        self._setback = "another unit changed the resize"

    def start(
        self, live: Snapshot, desired: Desired, plan: Plan, *, may_write: bool
    ) -> Outcome | None:
        """Check a change and, if `may_write`, make it."""
        try:
            if desired.settings.mode == "recreate":
                return self._roll_out(live, desired, plan, may_write)
            return self._start_in_place(live, desired, plan, may_write)
        except (Refusal, Rejected) as error:
            # Another unit's rollout, begun during our check, can look like a lack of room.
            self._app.confirm(live)
            if isinstance(error, PreflightRefusal):
                log_refusal(self._app, error)
            if isinstance(error, Rejected):
                logger.warning("Kubernetes refused the change: %s", printable(str(error)))
                raise Refusal(rejection_cause(error)) from error
            raise

    def resume(self, desired: Desired, *, may_write: bool, may_start: bool) -> Outcome | None:
        """Go on with the recorded resize, and deal with a kubelet that says no."""
        from .in_place import steps
        from .in_place.kubelet import Reason

        app = self._app
        stall = steps.drive(app) if may_write else steps.look(app.live())
        live = app.live()
        resize = live.record.resize
        if stall is None or resize is None:
            return None
        if not may_write or resize.undo is None:
            return waiting(stall.cause)

        plan = _plan_if_still_wanted(live, desired, resize)
        is_final = stall.reason >= Reason.REJECTED
        if plan and _calls_for_new_pods(stall, resize, desired.settings):
            logger.warning("%s; replacing the pods instead", printable(stall.cause))
            try:
                return self._roll_out(live, desired, plan, may_write=True)
            except Refusal:
                if not is_final:
                    raise
        if not is_final and (plan or not may_start or stall.reason is Reason.SETTLING):
            return waiting(stall.cause)

        logger.warning("%s; putting the pods back", printable(stall.cause))
        steps.put_back(app, live, stall)
        self._setback = stall.cause
        return None

    def correct_drift(self, live: Snapshot, desired: Desired, plan: Plan) -> bool:
        """Resize pods that differ from their own template; report whether that has begun."""
        from .in_place import check, steps

        resize = check.prepare(live, plan)
        if self._has_begun_resize or steps.why_busy(live) or _cooling_down(live, desired.settings):
            return False
        if not steps.lagging(live.placed_pods, resize.goal.pods):
            return False
        try:
            self._vet_resize(live, desired, plan, live.template)
        except Refusal as refusal:
            logger.warning("a pod differs from its template, and stays so: %s", refusal.cause)
            return False
        self._begin(live, resize)
        return True

    def _roll_out(
        self, live: Snapshot, desired: Desired, plan: Plan, may_write: bool
    ) -> Outcome | None:
        self._vet_rollout(live, desired, plan)
        if not may_write:
            return waiting(ROLLING_OUT)
        self._app.write(live, plan.owned, plan.record, force=plan.force)
        logger.info("patched StatefulSet %s: %s", self._app.name, plan.describe())
        return None

    def _vet_rollout(self, live: Snapshot, desired: Desired, plan: Plan) -> None:
        """A verdict holds for as long as the spec does, so a lost race costs no second one."""
        key = digest([live.statefulset["spec"], policy_for(live, desired), desired.fingerprint()])
        if key not in self._vetted:
            try:
                vet_rollout(self._app, live, desired, new_template(self._app, live, desired, plan))
                self._vetted[key] = None
            except Refusal as refusal:
                self._vetted[key] = refusal
        if refusal := self._vetted[key]:
            raise refusal

    def _start_in_place(
        self, live: Snapshot, desired: Desired, plan: Plan, may_write: bool
    ) -> Outcome | None:
        from .in_place import check, steps

        if live.newest_revision is None and may_write and self._app.wait_for_controller():
            return None
        if busy := steps.why_busy(live):
            return waiting(busy.cause)
        template = new_template(self._app, live, desired, plan)
        if live.is_stalled and check.replaces_no_running_pod(self._app, live, template):
            return self._roll_out(live, desired, plan, may_write)
        try:
            self._vet_resize(live, desired, plan, template)
        except Refusal as refusal:
            if desired.settings.mode == "in-place":
                raise
            logger.info("not in place, so by a rollout: %s", printable(refusal.cause))
            return self._roll_out(live, desired, plan, may_write)
        if live.lacks_pods:  # These get a new pod in any mode.
            self._vet_rollout(live, desired, plan)

        if seconds := _cooling_down(live, desired.settings):
            return waiting(f"the last resize is too recent; the next may start in {seconds} s")
        if self._has_begun_resize:
            return waiting(self._setback, RETRYING)
        if not may_write:
            return waiting(ROLLING_OUT)
        self._begin(live, check.prepare(live, plan))
        logger.info("resizing the pods of %s in place: %s", self._app.name, plan.describe())
        return None

    def _vet_resize(self, live: Snapshot, desired: Desired, plan: Plan, template: Obj) -> None:
        from .in_place.check import check_in_place

        policy = policy_for(live, desired)
        verdict = check_in_place(
            self._app, live, desired, plan, template, preflight=policy != "off"
        )
        if verdict is not None:
            enforce(policy, verdict)

    def _begin(self, live: Snapshot, resize: Resize) -> None:
        from .in_place.steps import begin

        begin(self._app, live, resize)
        # Two units with different configs must not resize back and forth for a whole hook.
        self._has_begun_resize = True


def _plan_if_still_wanted(live: Snapshot, desired: Desired, resize: Resize) -> Plan | None:
    try:
        plan = make_plan(live, desired)
    except Refusal:
        return None
    return plan if plan.amounts == resize.goal.template else None


def _calls_for_new_pods(stall: Stall, resize: Resize, settings: Settings) -> bool:
    from .in_place.kubelet import Reason

    if settings.mode == "in-place" or stall.reason in (Reason.SETTLING, Reason.BUSY):
        return False
    if settings.mode == "recreate":
        return True
    patience = {
        Reason.DEFERRED: settings.deferred_timeout,
        Reason.IN_PROGRESS: settings.in_progress_timeout,
    }
    return time.time() - resize.since >= patience.get(stall.reason, float("-inf"))


def _cooling_down(live: Snapshot, settings: Settings) -> int:
    """Return the whole seconds until the minimum interval between resizes has passed."""
    interval = settings.min_resize_interval
    left = min(live.record.resized_at + interval - time.time(), interval)
    return max(math.ceil(left), 0)
