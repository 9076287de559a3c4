"""From a wish to an outcome: observe, plan, check, apply. It knows nothing of ops."""

from __future__ import annotations

import contextlib
import enum
import logging
from collections.abc import Callable, MutableMapping
from typing import TYPE_CHECKING

from .._desired.model import Desired
from .._errors import ClusterError, Conflict, Forbidden, Refusal
from .._kube.managed_fields import we_own
from .._kube.objects import Obj, amounts_of, dig, revision_of, runs_hooks
from .._statefulset.client import StatefulSetClient
from .._statefulset.plan import Plan, make_plan
from .._statefulset.snapshot import Snapshot
from .._text import digest, printable
from . import status as outcomes
from .status import RETRYING, ROLLING_OUT, Outcome, waiting

if TYPE_CHECKING:
    from .changer import Changer

logger = logging.getLogger(__name__)

_MAX_ROUNDS = 12
"""How often one hook looks again, after a write of its own or after losing a race."""


class Trigger(enum.IntEnum):
    """How much a hook may do; each level includes those before it."""

    QUERY = enum.auto()
    """Nothing but reads and dry runs."""
    ANY_HOOK = enum.auto()
    """Finish a recorded step."""
    UPDATE_STATUS = enum.auto()
    """Start a change, unless this unit may be running old charm code."""
    CONFIG = enum.auto()
    """Start a change."""


class Engine:
    """The work of one hook of one unit.

    `notes` is a cache on the unit's disk. It saves later hooks from repeating a check, and may
    vanish at any time.
    """

    def __init__(
        self, app: StatefulSetClient, pod_name: str, notes: MutableMapping[str, str]
    ) -> None:
        self.app = app
        self._pod_name = pod_name
        self._notes = notes
        self._changer: Changer | None = None
        self._lone_pod: Obj | None = None

    def settle(self, desired: Desired, trigger: Trigger) -> Outcome:
        """Go as far towards the wish as the trigger allows, and say where the unit stands."""
        try:
            return self._in_rounds(lambda: self._round(desired, trigger))
        except Forbidden as error:
            logger.info("permission denied: %s", printable(str(error)))
            if "untrusted" in self._notes and not self._is_known_to_have_work(desired):
                return Outcome("active")
            return outcomes.after_fault(error, self.app.name)

    def tidy_up(self) -> None:
        """Without a usable wish, still leave no partition held and no pod stuck."""
        with contextlib.suppress(ClusterError, Refusal):
            if self._observe(patient=False).record.resize:
                from .in_place.steps import drive

                drive(self.app)
            self.app.replace_stale_pending_pods()

    def own_pod(self) -> Obj | None:
        """Return this unit's pod, which even an untrusted application may read."""
        if self._lone_pod is None and "untrusted" not in self._notes:
            with contextlib.suppress(Forbidden):
                return self._observe(patient=False).pod(self._pod_name)
        self._lone_pod = self._lone_pod or self.app.api.find(self.app.pod_path(self._pod_name))
        return self._lone_pod

    def _in_rounds(self, one_round: Callable[[], Outcome | None]) -> Outcome:
        conflict = None
        for _ in range(_MAX_ROUNDS):
            try:
                if outcome := one_round():
                    return outcome
            except Conflict as error:
                # Where a field's owner is hidden from us, looking again would not help.
                if conflict and dig(error.status, "details", "causes"):
                    raise Refusal(f"Kubernetes says: {error}", "remove it there first") from error
                conflict = error
                self.app.pause()
        return waiting("the StatefulSet keeps changing", RETRYING)

    def _round(self, desired: Desired, trigger: Trigger) -> Outcome | None:
        """Return the outcome, or None after a write that calls for another look."""
        live = self._observe(patient=self._is_worth_waiting_for_roles(desired, trigger))
        may_start = self._may_start(live, trigger)
        if live.record.resize is None:
            plan = make_plan(live, desired)
            if not plan.changed:
                return self._rest(live, desired, plan, trigger, may_start)

        key = _situation(live, desired)
        only_looks = trigger is Trigger.QUERY or not (may_start or live.record.resize)
        if only_looks and self._notes.get("situation") == key:
            refusal = self._notes["refusal"]
            return Outcome("blocked", refusal) if refusal else self._not_started(live)
        try:
            outcome = self._change(live, desired, trigger, may_start)
        except Refusal as refusal:
            self._notes.update(situation=_situation(self.app.live(), desired), refusal=str(refusal))
            raise
        self._notes.pop("situation", None)
        if outcome == waiting(ROLLING_OUT):
            self._notes.update(situation=key, refusal="")
            return self._not_started(live)
        return outcome

    def _change(
        self, live: Snapshot, desired: Desired, trigger: Trigger, may_start: bool
    ) -> Outcome | None:
        changer = self._load_changer()
        if live.record.resize is None:
            return changer.start(live, desired, make_plan(live, desired), may_write=may_start)
        outcome = changer.resume(desired, may_write=trigger > Trigger.QUERY, may_start=may_start)
        if outcome is None:
            return None
        # A sibling's kubelet may be the slow one.
        live = self.app.live()
        plan, pod = make_plan(live, desired), live.pod(self._pod_name)
        if pod and outcomes.is_in_force(live, plan, pod):
            return outcome._replace(state="active")
        return outcome

    def _rest(
        self, live: Snapshot, desired: Desired, plan: Plan, trigger: Trigger, may_start: bool
    ) -> Outcome | None:
        """With the template as wished, see to the pods that it has not reached."""
        if trigger > Trigger.QUERY:
            if plan.hand_back is not None:
                self.app.hand_back(plan.hand_back)
                return None
            # An undone change brings a revision back, and the next refresh must not doubt its pods.
            outdated = tuple(name for name in live.record.outdated if name != live.newest_revision)
            record = live.record._replace(overrides=plan.record.overrides, outdated=outdated)
            # Only a lost annotation leaves the partition held without a step.
            if live.we_hold_partition or record != live.record:
                self.app.write(live, plan.owned, record, force=plan.force)
                return None
            if self._may_be_back_at_own_revision(live):
                self.app.wait_for_controller()
            self.app.replace_stale_pending_pods()
            if self.app.live() is not live and make_plan(self.app.live(), desired).changed:
                return None
            live = self.app.live()
        if may_start and desired.settings.mode != "recreate":
            current = [pod for pod in live.placed_pods if not live.is_behind(pod)]
            has_drifted = not all(outcomes.is_in_force(live, plan, pod) for pod in current)
            if has_drifted and self._load_changer().correct_drift(live, desired, plan):
                return None
        return outcomes.of_unit(live, plan, self._pod_name)

    def _may_be_back_at_own_revision(self, live: Snapshot) -> bool:
        """If a change undoes one that never reached this pod, no restart brings it a new hook."""
        pod = live.pod(self._pod_name)
        last_seen = dig(live.statefulset, "status", "updateRevision")
        return live.newest_revision is None and pod is not None and revision_of(pod) != last_seen

    def _observe(self, *, patient: bool) -> Snapshot:
        try:
            live = self.app.live(patient=patient)
        except Forbidden:
            self._notes["untrusted"] = "yes"
            raise
        self._notes.pop("untrusted", None)
        if we_own(live.statefulset, ("spec", "template")):
            self._notes["patched"] = "yes"
        else:
            self._notes.pop("patched", None)
        return live

    def _is_known_to_have_work(self, desired: Desired) -> bool:
        """Report whether there is something to set, or something of ours to take off again."""
        return not desired.is_empty() or "patched" in self._notes

    def _is_worth_waiting_for_roles(self, desired: Desired, trigger: Trigger) -> bool:
        """A 403 is retried for seconds, which a charm that is simply untrusted should not pay."""
        if "untrusted" in self._notes and trigger < Trigger.CONFIG:
            return False
        if self._is_known_to_have_work(desired):
            return True
        try:
            self._observe(patient=False)
        except Forbidden:
            pod = self.own_pod()
            if not (pod and any(slot.container in desired.containers for slot in amounts_of(pod))):
                raise  # With nothing to set, and nothing that could be left over, it is no matter.
        return True

    def _may_start(self, live: Snapshot, trigger: Trigger) -> bool:
        if trigger is not Trigger.UPDATE_STATUS:
            return trigger is Trigger.CONFIG
        pod = live.pod(self._pod_name)
        if pod is not None and not live.is_behind(pod):
            return True
        # The units that could have the newer code are the ones that cannot run.
        down = [failing for failing, _ in live.failing_pods if not runs_hooks(failing)]
        return any(not live.is_behind(stuck) for stuck in (*live.stuck_pods, *down))

    def _not_started(self, live: Snapshot) -> Outcome:
        pod = live.pod(self._pod_name)
        if pod is None or not live.is_behind(pod):
            return waiting("waiting for config-changed or update-status to apply the new resources")
        if live.partition_holder:
            return waiting(outcomes.partition_cause(live))
        return waiting("this unit is behind the newest revision", "a newer unit will set resources")

    def _load_changer(self) -> Changer:
        if self._changer is None:
            from .changer import Changer

            self._changer = Changer(self.app)
        return self._changer


def _situation(live: Snapshot, desired: Desired) -> str:
    """Return a digest of all that a decision rests on, the rest of the cluster aside."""
    annotations = dig(live.statefulset, "metadata", "annotations")
    return digest([annotations, live.template, live.replicas, desired.fingerprint()])
