"""The one result of a hook, from which the status, `is_ready` and the events all derive."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from .. import _errors as errors
from .._kube.objects import Obj, Slot, amounts_in_force, condition, name_of, ordinal_of, revision_of
from .._kube.units import same_amount
from .._statefulset.plan import Plan
from .._statefulset.snapshot import Snapshot
from .._text import STATUS_WIDTH, quote, status_line

ROLLING_OUT = "waiting for resources patch to apply"
RETRYING = "retrying at the next update-status"


class Outcome(NamedTuple):
    """A unit's status."""

    state: Literal["active", "waiting", "blocked"]
    message: str = ""


def waiting(cause: str, way_out: str = "") -> Outcome:
    """Return the outcome of a hook that has to leave the rest to a later one."""
    return Outcome("waiting", status_line(cause, way_out))


def blocked(cause: str, way_out: str = "") -> Outcome:
    """Return the outcome of a hook that needs somebody's help."""
    return Outcome("blocked", status_line(cause, way_out))


def after_fault(error: errors.ClusterError, app: str) -> Outcome:
    """Return what a failed request means for the unit."""
    match error:
        case errors.Forbidden():
            return blocked(
                "no permission to set resources", f"run juju trust {app} --scope=cluster"
            )
        case errors.BadCertificate():
            cause = f"the Kubernetes API's certificate fails verification: {error}"
            return blocked(cause, "fix the cluster's CA")
        case errors.NoCredentials():
            return blocked(f"no Kubernetes service account in this pod: {error}")
        case errors.Rejected():
            return blocked(rejection_cause(error))
        case errors.OutOfTime():
            return waiting("the pre-flight ran out of time, so nothing has changed", RETRYING)
        case errors.NotFound() | errors.Conflict():
            return waiting(f"Kubernetes says: {error}", RETRYING)
        case _:
            return waiting(f"the Kubernetes API is unavailable: {error}", RETRYING)


def rejection_cause(error: errors.ClusterError) -> str:
    """Return the part of a refusal by validation or admission that is worth a status line."""
    for cause in error.status.get("details", {}).get("causes", ()):
        if cause.get("field") and cause.get("message"):
            field = cause["field"].removeprefix("spec.template.").removeprefix("spec.")
            # The reason comes last, so a long path or a dump of the value would crowd it out.
            message = re.sub(r"^Invalid value: \S*\{.*\}: ", "", cause["message"])
            room = STATUS_WIDTH - len(f"Kubernetes refuses ...: {message}")
            return f"Kubernetes refuses {_end_of(field, room)}: {message}"
    return f"Kubernetes refuses the change: {error}"


def _end_of(field: str, room: int) -> str:
    """Return as many of a field's last steps as there is room for, and at least one."""
    steps = re.findall(r"(?:\[[^\]]*\]|[^.])+", field)
    kept = steps
    while kept[1:] and len(".".join(kept)) > room:
        kept = kept[1:]
    return field if kept == steps else "..." + ".".join(kept)


def of_unit(live: Snapshot, plan: Plan, pod_name: str) -> Outcome:
    """Return the status of a unit whose template already is as wished."""
    pod = live.pod(pod_name)
    stuck = pending_cause(live)
    if pod is not None and is_in_force(live, plan, pod):
        return Outcome("active", status_line(stuck))
    if pod is None:
        return waiting(f"pod {pod_name} is not in the StatefulSet yet")
    if live.partition_holder and ordinal_of(pod) < live.partition:
        return waiting(partition_cause(live))
    if stuck:
        return waiting(stuck)
    if not live.is_behind(pod):
        return _altered(live, plan, pod)
    if not live.rolls_by_itself:
        return waiting("the StatefulSet's update strategy is OnDelete", f"delete pod {pod_name}")
    for failing, reason in live.failing_pods:
        return waiting(f"pod {name_of(failing)} holds up the rollout: {reason}")
    return waiting(ROLLING_OUT)


def is_in_force(live: Snapshot, plan: Plan, pod: Obj) -> bool:
    """Report whether the wish is in force in a pod, with nothing of an earlier one left over."""
    if plan.changed or not pod["spec"].get("nodeName") or _leftover(live, plan, pod):
        return False
    if live.is_behind(pod) and revision_of(pod) in live.record.outdated:
        return False
    in_force = amounts_in_force(pod)
    return all(same_amount(s.resource, a, in_force.get(s)) for s, a in plan.wanted.items())


def partition_cause(live: Snapshot) -> str:
    """Say who is holding the rollout back."""
    holder = quote(live.partition_holder, 32)
    return f"waiting for {holder} to release partition {live.partition}, as in a staged refresh"


def pending_cause(live: Snapshot) -> str:
    """Say which pod cannot be scheduled and why, or nothing if all can."""
    stuck = live.stuck_pods
    if not stuck:
        return ""
    others = f" (and {len(stuck) - 1} more)" if len(stuck) > 1 else ""
    return f"pod {name_of(stuck[0])}{others} is Pending: {scheduler_reason(stuck[0])}"


def scheduler_reason(pod: Obj) -> str:
    """Return why the scheduler found no node for a pod."""
    scheduled = condition(pod, "PodScheduled") or {}
    reason: str = scheduled.get("message") or scheduled.get("reason") or "no reason given"
    for afterthought in (" no new claims to deallocate", " preemption: "):
        reason = reason.partition(afterthought)[0]
    return reason


def _leftover(live: Snapshot, plan: Plan, pod: Obj) -> Slot | None:
    """Return a limit that an abandoned resize has left on a pod, and that nobody wants."""
    left = {slot for uid, slot in live.record.leftovers if uid == pod["metadata"]["uid"]}
    return min(left - plan.after.keys(), default=None)


def _altered(live: Snapshot, plan: Plan, pod: Obj) -> Outcome:
    """Explain a pod that is from the right template, and yet has other amounts."""
    if slot := _leftover(live, plan, pod):
        return waiting(
            f"the {slot} of an abandoned resize cannot be removed", f"delete pod {name_of(pod)}"
        )
    in_force = amounts_in_force(pod)
    for slot, amount in sorted(plan.wanted.items()):
        if not same_amount(slot.resource, amount, in_force.get(slot)):
            return waiting(
                f"{slot} is {in_force.get(slot, 'unset')} in this pod, not {amount}",
                "look for a webhook or a resize, or delete the pod",
            )
    return waiting(ROLLING_OUT)
