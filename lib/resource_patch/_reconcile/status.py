"""The one outcome of a hook, from which the status, `is_ready` and the events derive."""

from __future__ import annotations

import logging
import re
from typing import TYPE_CHECKING, Literal, NamedTuple

from .. import _errors as errors
from .._kube.amounts import amounts_of, unenforced
from .._kube.objects import Slot, condition, name_of, resized_at, revision_of
from .._kube.units import same_amount
from .._quantity import Quantity
from .._reasons import Reason
from .._reasons.reconcile import Fault, Rollout
from .._statefulset.plan import Plan
from .._statefulset.snapshot import Snapshot
from .._text import STATUS_WIDTH

if TYPE_CHECKING:
    from .._kube import types as k8s

logger = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """Where a unit stands, and why."""

    state: Literal["active", "waiting", "blocked"]
    reason: Reason | None = None
    can_start_workload: bool = True
    """False only while a change of ours is about to replace or resize this unit's pod."""

    @property
    def message(self) -> str:
        """The reason as a status."""
        return self.reason.line() if self.reason else ""


def waiting(reason: Reason) -> Outcome:
    """Return the outcome of a hook that has to leave the rest to a later one."""
    return Outcome("waiting", reason)


def blocked(reason: Reason) -> Outcome:
    """Return the outcome of a hook that needs somebody's help."""
    return Outcome("blocked", reason)


def after_error(error: errors.Refusal | errors.ClusterError, app: str) -> Outcome:
    """Return what a refusal or a failed request means for the unit."""
    match error:
        case errors.Refusal():
            return blocked(error.reason)
        case errors.Forbidden():
            return blocked(Fault.NO_PERMISSION(app=app))
        case errors.BadCertificate():
            return blocked(Fault.BAD_CERTIFICATE(error=error))
        case errors.NoCredentials():
            return blocked(Fault.NO_SERVICE_ACCOUNT(error=error))
        case errors.Rejected():
            return blocked(rejection(error))
        case errors.WebhookDown():
            return waiting(Fault.WEBHOOK_DOWN(webhook=error.webhook, problem=error.problem))
        case errors.OutOfTime():
            return waiting(Fault.OUT_OF_TIME())
        case errors.NotFound() | errors.Conflict():
            return waiting(Fault.PASSING(error=error))
        case _:
            return waiting(Fault.UNAVAILABLE(error=error))


def rejection(error: errors.ClusterError) -> Reason:
    """Return the part of a refusal by validation or admission that is worth a status line."""
    for cause in error.status.get("details", {}).get("causes", ()):
        if cause.get("field") and cause.get("message"):
            field = cause["field"].removeprefix("spec.template.").removeprefix("spec.")
            # The server's reason comes last, so a dump of the value would crowd it out.
            message = re.sub(r"^Invalid value: \S*\{.*\}: ", "", cause["message"])
            room = STATUS_WIDTH - len(str(Fault.FIELD_REJECTED(field="...", message=message)))
            return Fault.FIELD_REJECTED(field=_end_of(field, room), message=message)
    return Fault.REJECTED(error=error)


def of_unit(live: Snapshot, plan: Plan, pod_name: str) -> Outcome:
    """Return the outcome for a unit whose template needs no change."""
    pod, pending = live.pod(pod_name), _pending(live)
    if pod is None:
        return waiting(Rollout.NO_POD(pod=pod_name))
    if is_in_force(live, plan, pod):
        for slot, amount in _set_by_admission(live, plan, pod).items():
            message = "the cluster's admission set this pod's %s to %s, not %s"
            logger.info(message, slot, "nothing" if amount is None else amount, plan.wanted[slot])
        return Outcome("active", pending)
    if live.partition_holder and live.is_held_back(pod):
        return waiting(partition_held(live))
    if pending:
        return waiting(pending)
    if not live.is_behind(pod):
        return waiting(_altered(live, plan, pod))
    if not live.rolls_by_itself:
        return waiting(Rollout.ON_DELETE(pod=pod_name))
    for failing, why in live.failing_pods:
        return waiting(Rollout.POD_FAILING(pod=name_of(failing), why=why))
    return waiting(Rollout.UNDER_WAY())


def of_unstarted_change(live: Snapshot, pod_name: str) -> Outcome:
    """Return the outcome of a hook that may not start a change which would pass its check."""
    pod = live.pod(pod_name)
    if pod is None or not live.is_behind(pod):
        return waiting(Rollout.NOT_STARTED())
    return waiting(partition_held(live) if live.partition_holder else Rollout.BEHIND())


def is_in_force(live: Snapshot, plan: Plan, pod: k8s.Pod) -> bool:
    """Report whether a pod has what is desired, with nothing of an earlier change left over."""
    if plan.changed or not pod["spec"].get("nodeName") or _leftover(live, plan, pod):
        return False
    if live.is_behind(pod) and revision_of(pod) in live.record.outdated:
        return False
    return _first_missing(live, plan, pod) is None


def partition_held(live: Snapshot) -> Reason:
    """Say who is holding the rollout back."""
    return Rollout.PARTITION_HELD(holder=live.partition_holder, partition=live.partition)


def scheduler_message(pod: k8s.Pod) -> str:
    """Return why the scheduler found no node for a pod."""
    scheduled = condition(pod, "PodScheduled")
    message = scheduled and (scheduled.get("message") or scheduled.get("reason"))
    return re.split(" no new claims to deallocate| preemption: ", message or "no reason given")[0]


def _end_of(field: str, room: int) -> str:
    """Return as many of a field's last steps as there is room for, and at least one."""
    kept = steps = re.findall(r"(?:\[[^\]]*\]|[^.])+", field)
    while kept[1:] and len(".".join(kept)) > room:
        kept = kept[1:]
    return field if kept == steps else "..." + ".".join(kept)


def _pending(live: Snapshot) -> Reason | None:
    if not (stuck := live.stuck_pods):
        return None
    others = f" (and {len(stuck) - 1} more)" if len(stuck) > 1 else ""
    return Rollout.POD_PENDING(
        pod=name_of(stuck[0]), others=others, why=scheduler_message(stuck[0])
    )


def _first_missing(live: Snapshot, plan: Plan, pod: k8s.Pod) -> Slot | None:
    # A limit that this node does not enforce is as much in force as it will ever be.
    in_force = live.in_force(pod) | {slot: amounts_of(pod)[slot] for slot in unenforced(pod)}
    wanted = {**plan.wanted, **_set_by_admission(live, plan, pod)}.items()
    return min(
        (s for s, a in wanted if not same_amount(s.resource, a, in_force.get(s))), default=None
    )


def _set_by_admission(live: Snapshot, plan: Plan, pod: k8s.Pod) -> dict[Slot, Quantity | None]:
    """Return what a pod was created with in place of our amounts, as its successor would be."""
    if live.is_behind(pod) or resized_at(pod):
        return {}
    got = amounts_of(pod)
    return {
        s: got.get(s) for s, a in plan.wanted.items() if not same_amount(s.resource, a, got.get(s))
    }


def _leftover(live: Snapshot, plan: Plan, pod: k8s.Pod) -> Slot | None:
    """Return a limit that an abandoned resize has left on a pod, and that nobody wants."""
    left = {slot for uid, slot in live.record.leftovers if uid == pod["metadata"]["uid"]}
    return min(left - plan.after.keys(), default=None)


def _altered(live: Snapshot, plan: Plan, pod: k8s.Pod) -> Reason:
    """Explain a pod that is from the right template, and yet has other amounts."""
    if slot := _leftover(live, plan, pod):
        return Rollout.LEFTOVER(slot=slot, pod=name_of(pod))
    if slot := _first_missing(live, plan, pod):
        actual = live.in_force(pod).get(slot, "unset")
        return Rollout.ALTERED(slot=slot, actual=actual, amount=plan.wanted[slot])
    return Rollout.UNDER_WAY()
