"""Decide whether and how a change may be made: the dry run, the pre-flight, and its policy."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from .._errors import Conflict, Refusal, Rejected
from .._kube.objects import Slot
from .._preflight.change import Change
from .._preflight.verdict import Answer, Verdict
from .._reasons import Common, Reason
from .._reasons.admission import Admission
from .._reasons.in_place import NeedsNewPods, Resizing
from .._reasons.reconcile import Rollout, Template
from .._reasons.scheduler import NoNode, VolumeFilter
from .._spec.model import Desired, Policy
from .._spec.settings import OPERATORS, with_annotations
from .._statefulset.annotation import SCALE_UP
from .._statefulset.client import StatefulSetClient
from .._statefulset.plan import Plan, make_plan
from .._statefulset.snapshot import Snapshot
from .._text import digest, printable
from . import refresh
from .hook import Hook
from .status import partition_held, rejection
from .turn import Turn

if TYPE_CHECKING:
    from .._kube import types as k8s

logger = logging.getLogger(__name__)

Method = Literal["rollout", "in-place"]

_ON_ANY_NODE = (
    *(VolumeFilter.NO_CLAIM, VolumeFilter.DELETED, VolumeFilter.LOST, VolumeFilter.IN_USE),
    *(VolumeFilter.NO_CLASS, VolumeFilter.NONE_FREE, VolumeFilter.UNBOUND, VolumeFilter.ELSEWHERE),
)


class PreflightRefusal(Refusal):
    """The policy does not let a verdict through."""

    def __init__(self, change: Change, verdict: Verdict) -> None:
        super().__init__(verdict.reason or Common.VERBATIM(cause=verdict.answer.value, way_out=""))
        self.change = change
        self.verdict = verdict


def check(
    hook: Hook, live: Snapshot, desired: Desired, plan: Plan, may_start: bool
) -> Method | Reason:
    """Return how the change is to be made, or what it has to wait for; or raise `Refusal`."""
    pod = live.pod(hook.pod_name)
    if not may_start and pod and refresh.runs_old_code(live, pod):  # What it wants is out of date.
        return partition_held(live) if live.partition_holder else Rollout.BEHIND()
    desired = refresh.for_memory(live, desired, plan, hook.charm_refresh)
    try:
        if desired.settings.mode == "recreate":
            return check_new_pods(hook, live, desired, plan)
        return _check_in_place_first(hook, live, desired, plan, may_start)
    except (Refusal, Rejected) as error:
        # Another unit's rollout, begun during our check, can look like a lack of room.
        hook.app.confirm(live)
        if isinstance(error, PreflightRefusal):
            _log_refusal(hook.app, error.verdict)
            if lacks_only_a_node(error.verdict):
                from .scale_up.steps import wait_for_node

                return wait_for_node(hook, desired, error, may_start)
        if isinstance(error, Rejected):
            logger.warning("Kubernetes refused the change: %s", printable(str(error)))
            raise Refusal(rejection(error)) from error
        raise


def check_new_pods(hook: Hook, live: Snapshot, desired: Desired, plan: Plan) -> Literal["rollout"]:
    """Raise `Refusal` unless the policy lets the pods be replaced from the new template."""
    policy, turn = policy_for(live, desired), turn_of(hook)
    key = digest([live.statefulset["spec"], policy, desired.fingerprint()])
    if key not in turn.checked:
        try:
            change = change_of(live, new_template(hook.app, live, desired, plan), desired.options)
            if policy != "off":
                from .._preflight.check_rollout import check_rollout

                change = change._replace(statefulsets=turn.other_rollouts(live))
                budget = desired.settings.preflight_timeout
                _enforce(policy, change, check_rollout(hook.app.api, change, budget=budget))
            turn.checked[key] = None
        except Refusal as refusal:
            turn.checked[key] = refusal
    if refusal := turn.checked[key]:
        raise refusal
    return "rollout"


def check_running_pods(
    hook: Hook, live: Snapshot, desired: Desired, plan: Plan, template: k8s.PodTemplate
) -> None:
    """Raise `Refusal` unless Kubernetes and the policy let the pods be resized in place."""
    from .in_place.check import check_in_place

    policy, change = policy_for(live, desired), change_of(live, template, desired.options)
    if policy != "off":
        change = change._replace(statefulsets=turn_of(hook).other_rollouts(live))
    verdict = check_in_place(hook.app, live, desired, plan, change, preflight=policy != "off")
    _enforce(policy, change, verdict)


def turn_of(hook: Hook) -> Turn:
    """Return the hook's one `Turn`."""
    hook.turn = hook.turn or Turn(hook.app)
    return hook.turn


def policy_for(live: Snapshot, desired: Desired) -> Policy:
    """Return the policy in force: the annotation's, or else the charm's."""
    return with_annotations(desired.settings, live.annotations).preflight


def new_template(
    app: StatefulSetClient, live: Snapshot, desired: Desired, plan: Plan
) -> k8s.PodTemplate:
    """Return the template as the server would store it, or raise what it has against it."""
    if not plan.changed:
        return live.template
    stored = app.write(live, plan.owned, plan.record, force=plan.force, dry_run=True)
    # Writing what the server then drops or rewrites would restart the pods at every hook.
    if (again := make_plan(stored, desired)).changed:
        for slot in sorted(again.before.keys() & again.changed_slots):
            given, wanted = again.before[slot], again.after.get(slot, "nothing")
            raise Refusal(Admission.CHANGES_TEMPLATE(slot=slot, given=given, wanted=wanted))
        raise Refusal(Template.NOT_KEPT(change=again.describe()))
    return stored.template


def change_of(live: Snapshot, template: k8s.PodTemplate, options: Mapping[Slot, str]) -> Change:
    """Return the question for the pre-flight."""
    change = Change(live.statefulset, live.pods, template, options)
    if SCALE_UP in live.changes:
        from .scale_up.record import read_request

        if request := read_request(live):
            return change._replace(uncounted=request.pods)
    return change


def lacks_only_a_node(verdict: Verdict) -> bool:
    """Report whether a verdict refuses a rollout, for no reason that a new node would leave."""
    reasons = [finding.reason for finding in verdict.findings if not finding.doubt]
    causes = [each.facts.get("cause") for each in reasons]
    return (
        verdict.stranded is not None
        and {type(each.code) for each in reasons} == {NoNode}
        and not any(isinstance(each, Reason) and each.code in _ON_ANY_NODE for each in causes)
    )


def seconds_until_next_resize(live: Snapshot, desired: Desired) -> int:
    """Return how much is left of the minimum interval between resizes."""
    interval = desired.settings.min_resize_interval
    return max(math.ceil(min(live.record.resized_at + interval - time.time(), interval)), 0)


def _check_in_place_first(
    hook: Hook, live: Snapshot, desired: Desired, plan: Plan, may_start: bool
) -> Method | Reason:
    from .in_place import steps

    if live.newest_revision is None and may_start and hook.app.wait_for_controller():
        raise Conflict("the controller has only now seen the template")
    if busy := steps.why_busy(live):
        # A change that needs new pods anyway joins a staged refresh, and saves a restart.
        joins = live.partition_holder and _needs_new_pods(hook, live, desired, plan)
        return check_new_pods(hook, live, desired, plan) if joins else busy.reason
    template = new_template(hook.app, live, desired, plan)
    if live.is_stalled and steps.replaces_no_running_pod(hook.app, live, template):
        return check_new_pods(hook, live, desired, plan)
    try:
        check_running_pods(hook, live, desired, plan, template)
    except Refusal as refusal:
        if desired.settings.mode == "in-place":
            raise
        logger.info("not in place, so by a rollout: %s", printable(str(refusal.reason)))
        return check_new_pods(hook, live, desired, plan)
    if live.lacks_pods:  # These get a new pod in any mode.
        check_new_pods(hook, live, desired, plan)

    if seconds := seconds_until_next_resize(live, desired):
        return Resizing.TOO_RECENT(seconds=seconds)
    if hook.has_begun_resize:
        return Resizing.PUT_BACK(reason=hook.put_back_for or Resizing.CHANGED_BY_SIBLING())
    return "in-place"


def _needs_new_pods(hook: Hook, live: Snapshot, desired: Desired, plan: Plan) -> bool:
    """Report whether the mode allows new pods, and waiting would not make a resize possible."""
    from .in_place.check import check_in_place

    if desired.settings.mode == "in-place":
        return False
    change = change_of(live, new_template(hook.app, live, desired, plan), desired.options)
    try:
        check_in_place(hook.app, live, desired, plan, change, preflight=False)
    except Refusal as refusal:
        return isinstance(refusal.reason.code, NeedsNewPods)
    return False


def _enforce(policy: Policy, change: Change, verdict: Verdict) -> None:
    """Raise `PreflightRefusal` if the policy refuses this verdict, and log all but a "fits"."""
    if verdict.fits:
        return
    if policy == "strict" or (policy == "enforce" and verdict.answer is Answer.DOES_NOT_FIT):
        raise PreflightRefusal(change, verdict)
    logger.warning("applying under pre-flight policy %s, although: %s", policy, verdict.report())


def _log_refusal(app: StatefulSetClient, verdict: Verdict) -> None:
    """Log the whole verdict, and how an operator who knows better can overrule it."""
    logger.warning(
        "the pre-flight refused the change, and the template is as it was: %s\n"
        "To apply it anyway, at the risk of stranding a unit, use `juju config %s "
        "resource-preflight=warn`, where the charm has that option, or "
        "`kubectl -n %s annotate --overwrite statefulset %s %s=warn`.",
        *(verdict.report(), app.name, app.namespace, app.name, OPERATORS["preflight"][1]),
    )
