"""Decide, before any write, whether a change can be made in place."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..._errors import Conflict, NotFound, Refusal, Rejected
from ..._kube.amounts import amounts_of
from ..._kube.objects import Slot, name_of, named, reports_resources
from ..._preflight.change import Change
from ..._preflight.verdict import Answer, Verdict
from ..._quantity import Quantity
from ..._reasons import Common
from ..._reasons.in_place import NeedsNewPods
from ..._spec.model import Desired
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.plan import Plan
from ..._statefulset.snapshot import Snapshot
from ..._text import printable
from ..status import rejection
from .kubelet import RESIZABLE
from .steps import infeasible_key, lagging, prepare, send_label, send_resize

if TYPE_CHECKING:
    from ..._kube import types as k8s

logger = logging.getLogger(__name__)


def check_in_place(
    app: StatefulSetClient,
    live: Snapshot,
    desired: Desired,
    plan: Plan,
    change: Change,
    *,
    preflight: bool = True,
) -> Verdict:
    """Return the pre-flight's verdict on resizing every pod; "fits" without `preflight`.

    Raises:
        Refusal: if Kubernetes cannot make this change to running pods, or the charm forbids it.
    """
    goal = prepare(live, plan).goal.pods
    _check_kind_of_change(plan)
    if desired.settings.shrink_by_restart:
        _check_no_shrink(live, goal)
    if not all(map(reports_resources, live.pods)) or not _has_resize_api(app):
        raise Refusal(NeedsNewPods.OLD_CLUSTER())
    refused = live.record.infeasible
    if refused and refused.key == infeasible_key(app, live, goal):
        raise Refusal(Common.VERBATIM(cause=refused.cause, way_out=""))

    resized: list[k8s.Pod] = []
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
            verdict = explain_rejection(app.api, change, error)
            raise Refusal(verdict.reason or rejection(error)) from error
    for pod in lagging(resized, goal):
        raise Refusal(NeedsNewPods.WEBHOOK(pod=name_of(pod)))
    if not preflight:
        return Verdict(Answer.FITS)
    from ..._preflight.check_resize import check_resize

    return check_resize(app.api, change, resized, budget=desired.settings.preflight_timeout)


def _check_kind_of_change(plan: Plan) -> None:
    if plan.other_change:
        raise Refusal(NeedsNewPods.OTHER_CHANGE(change=plan.other_change))
    for slot in plan.changed_slots:
        if slot.resource not in RESIZABLE:
            raise Refusal(NeedsNewPods.OTHER_RESOURCE(resource=slot.resource))
        # A limit of 0 is none, and a container runtime would take it for "no change".
        if slot not in plan.after or (slot.side == "limits" and not plan.after[slot]):
            raise Refusal(NeedsNewPods.REMOVAL(slot=slot))


def _check_no_shrink(live: Snapshot, goal: Mapping[Slot, Quantity]) -> None:
    for pod in live.placed_pods:
        now = amounts_of(pod)
        for slot, amount in sorted(goal.items()):
            # A first memory limit takes memory away just as a lower one does.
            is_first_limit = not now.get(slot) and slot[1:] == ("limits", "memory")
            if is_first_limit or amount < now.get(slot, amount):
                raise Refusal(NeedsNewPods.SHRINK_BY_RESTART(slot=slot))


def _check_relabelling(app: StatefulSetClient, pod: k8s.Pod) -> None:
    """A policy on pods does not see a resize, which is a subresource, but it sees a new label."""
    try:
        send_label(app, pod, "dry-run", dry_run=True)
    except Rejected as error:
        logger.warning("Kubernetes refused to relabel a pod: %s", printable(str(error)))
        raise Refusal(NeedsNewPods.RELABELLING(pod=name_of(pod))) from error


def _has_resize_api(app: StatefulSetClient) -> bool:
    return named(app.api.get("/api/v1").get("resources"), "pods/resize") is not None


def _raise_if_never_in_place(error: Rejected, pod: k8s.Pod) -> None:
    """Put the refusals that a new pod would not meet into our own words."""
    qos = pod["status"].get("qosClass", "its present one")
    for fragment, reason in (
        ("QOS Class may not change", NeedsNewPods.QOS_CLASS(qos=qos)),
        ("memory limits cannot be", NeedsNewPods.MEMORY_LIMIT()),
        ("without support for resize", NeedsNewPods.OLD_NODE(pod=name_of(pod))),
        ("cannot be resized", NeedsNewPods.KIND_OF_POD(pod=name_of(pod))),
    ):
        if fragment.lower() in str(error).lower():
            raise Refusal(reason) from error
