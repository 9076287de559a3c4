"""Decide, before any write, whether a change can be made in place."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping

from ..._desired.model import Desired
from ..._errors import Conflict, NotFound, Refusal, Rejected
from ..._kube.objects import (
    Obj,
    Slot,
    amounts_of,
    dig,
    name_of,
    named,
    reports_resources,
    revision_of,
    runs_hooks,
)
from ..._preflight.verdict import Verdict
from ..._quantity import Quantity
from ..._statefulset.annotation import Resize, Size
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.plan import Plan
from ..._statefulset.snapshot import Snapshot
from ..._text import printable
from ..checks import change_of
from .kubelet import RESIZABLE
from .steps import infeasible_key, lagging, same_but_for, send_label, send_resize

logger = logging.getLogger(__name__)


class NotInPlace(Refusal):
    """The change needs new pods. `cause` says why."""

    def __init__(self, cause: str, way_out: str = "use resize-mode in-place-or-recreate") -> None:
        super().__init__(cause, way_out)


def prepare(live: Snapshot, plan: Plan) -> Resize:
    """Return the step that would give the running pods what new pods would get."""
    touched = {
        (slot.container, slot.resource) for slot in plan.wanted if slot.resource in RESIZABLE
    }
    goal = {slot: a for slot, a in plan.after.items() if (slot.container, slot.resource) in touched}
    for slot, amount in list(goal.items()):
        goal.setdefault(slot._replace(side="requests"), amount)  # As a new pod would copy it.
    now = amounts_of(next(iter(live.placed_pods), live.template))
    added_limits = frozenset(slot for slot in goal if slot.side == "limits" and slot not in now)
    # Nor can a request be taken off again, but zero means the same.
    undo = {slot: now.get(slot, Quantity("0")) for slot in goal.keys() - added_limits}
    return Resize(
        Size(plan.amounts, goal), Size(live.our_amounts, undo), round(time.time(), 3), added_limits
    )


def check_in_place(
    app: StatefulSetClient,
    live: Snapshot,
    desired: Desired,
    plan: Plan,
    template: Obj,
    *,
    preflight: bool = True,
) -> Verdict | None:
    """Return the pre-flight's verdict on resizing every pod, if it is asked for one.

    Raises:
        NotInPlace: if Kubernetes cannot make this change to running pods, or the charm forbids it.
    """
    goal = prepare(live, plan).goal.pods
    _check_kind_of_change(plan)
    if desired.settings.shrink_by_restart:
        _check_no_shrink(live, goal)
    if not all(map(reports_resources, live.pods)) or not _has_resize_api(app):
        raise NotInPlace("this cluster cannot resize running pods (it needs Kubernetes 1.33)")
    refused = live.record.infeasible
    if refused and refused.key == infeasible_key(app, live, goal):
        raise NotInPlace(refused.cause, "ask for less, or use in-place-or-recreate")

    resized: list[Obj] = []
    for pod in lagging(live.placed_pods, goal):
        try:
            resized.append(send_resize(app, pod, goal, dry_run=True))
            if plan.changed and len(resized) == 1:
                _check_relabelling(app, pod)
        except NotFound as error:
            raise Conflict(f"pod {name_of(pod)} went away during the check") from error
        except Rejected as error:
            _raise_if_never_in_place(error, pod)
            from ..._preflight.check_resize import explain_rejection

            # Unlike a prediction, this cannot be overruled by a policy.
            verdict = explain_rejection(app.api, change_of(live, template, desired.options), error)
            raise NotInPlace(verdict.message, "") from error
    for pod in lagging(resized, goal):
        raise NotInPlace(f"a webhook would change the amounts of pod {name_of(pod)} in a resize")
    if not preflight:
        return None
    from ..._preflight.check_resize import check_resize

    change = change_of(live, template, desired.options)
    return check_resize(app.api, change, resized, budget=desired.settings.preflight_timeout)


def replaces_no_running_pod(app: StatefulSetClient, live: Snapshot, template: Obj) -> bool:
    """Report whether a template is the one that the running pods already have."""
    running = filter(runs_hooks, live.placed_pods)
    revisions = (app.revision_template(revision_of(pod)) for pod in running)
    return all(same_but_for((), revision, template) for revision in revisions)


def _check_kind_of_change(plan: Plan) -> None:
    if plan.other_change:
        raise NotInPlace(f"a change of {plan.other_change} needs new pods")
    for slot in plan.changed_slots:
        if slot.resource not in RESIZABLE:
            raise NotInPlace(f"{slot.resource} cannot change in place, only cpu and memory")
        # A limit of 0 is none, and a container runtime would take it for "no change".
        if slot not in plan.after or (slot.side == "limits" and not plan.after[slot]):
            raise NotInPlace(f"{slot} cannot be removed in place")


def _check_no_shrink(live: Snapshot, goal: Mapping[Slot, Quantity]) -> None:
    for pod in live.placed_pods:
        now = amounts_of(pod)
        for slot, amount in sorted(goal.items()):
            # A first memory limit takes memory away just as a lower one does.
            is_first_limit = not now.get(slot) and slot[1:] == ("limits", "memory")
            if is_first_limit or amount < now.get(slot, amount):
                raise NotInPlace(f"this charm shrinks {slot} only by a restart")


def _check_relabelling(app: StatefulSetClient, pod: Obj) -> None:
    """A policy on pods does not see a resize, which is a subresource, but it sees a new label."""
    try:
        send_label(app, pod, "dry-run", dry_run=True)
    except Rejected as error:
        logger.warning("Kubernetes refused to relabel a pod: %s", printable(str(error)))
        raise NotInPlace(f"the cluster forbids relabelling pod {name_of(pod)}") from error


def _has_resize_api(app: StatefulSetClient) -> bool:
    return named(app.api.get("/api/v1").get("resources"), "pods/resize") is not None


def _raise_if_never_in_place(error: Rejected, pod: Obj) -> None:
    """Put the refusals that a new pod would not meet into our own words."""
    qos = dig(pod, "status", "qosClass", default="its present one")
    for fragment, cause in (
        ("QOS Class may not change", f"the QoS class cannot change from {qos} in place"),
        ("memory limits cannot be", "this Kubernetes cannot add or lower a memory limit in place"),
        ("without support for resize", f"the node of {name_of(pod)} cannot resize running pods"),
        ("cannot be resized", f"pod {name_of(pod)} is of a kind that cannot be resized"),
    ):
        if fragment.lower() in str(error).lower():
            raise NotInPlace(cause) from error
