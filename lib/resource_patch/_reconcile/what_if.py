"""Answer "what if?" with a hook's own checks, and write nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._errors import ClusterError, Refusal, Rejected, WebhookDown
from .._preflight.change import Change, OtherRollout
from .._preflight.check_rollout import check_rollout
from .._preflight.verdict import Answer, Verdict
from .._spec.model import Desired
from .._statefulset.client import StatefulSetClient
from .._statefulset.plan import Plan, make_plan
from .._statefulset.snapshot import Snapshot
from .checks import change_of, lacks_only_a_node, new_template
from .in_place.check import check_in_place
from .refresh import for_memory
from .status import after_error

if TYPE_CHECKING:
    from .._kube import types as k8s


def what_if(app: StatefulSetClient, desired: Desired, replicas: int | None = None) -> Verdict:
    """Return the whole verdict on what is desired, in its own mode and whatever the policy.

    Raises:
        Refusal: if the template cannot take it at all.
        ClusterError: if a request fails.
    """
    live = app.live()
    plan = make_plan(live, desired)
    if not plan.changed and not live.stuck_pods and replicas in (None, live.replicas):
        return Verdict(Answer.FITS, "nothing would change")
    return verdict_on_template(
        app, live, desired, plan, new_template(app, live, desired, plan), replicas
    )


def verdict_on_template(
    app: StatefulSetClient,
    live: Snapshot,
    desired: Desired,
    plan: Plan,
    template: k8s.PodTemplate,
    replicas: int | None,
    alongside: Sequence[OtherRollout] = (),
) -> Verdict:
    """Return the whole verdict on a template that the server has accepted, in the desired mode."""
    mode = for_memory(live, desired.for_change(plan.changed_slots), plan).settings.mode
    change = change_of(live, template, desired.options)._replace(alongside=alongside)
    if mode != "recreate" and plan.changed:
        verdict = verdict_in_place(app, live, desired, plan, change)
        if verdict.fits and not live.lacks_pods and replicas is None:
            return verdict
        if mode == "in-place" and not verdict.fits:
            return verdict
    change = change._replace(replicas=replicas)
    verdict = check_rollout(
        app.api, change, budget=desired.settings.preflight_timeout, thorough=True
    )
    if not lacks_only_a_node(verdict):
        return verdict
    from .scale_up.prospect import with_prospect

    return with_prospect(app.api, live, desired, change, verdict)


def verdict_in_place(
    app: StatefulSetClient, live: Snapshot, desired: Desired, plan: Plan, change: Change
) -> Verdict:
    """Return the verdict on resizing the running pods; needing new ones is "does not fit"."""
    try:
        return check_in_place(app, live, desired, plan, change)
    except Refusal as obstacle:
        return Verdict.of(Answer.DOES_NOT_FIT, obstacle.reason, (str(obstacle.reason),))


def verdict_on(error: Refusal | ClusterError, app_name: str) -> Verdict:
    """Return the verdict that an error of `what_if` amounts to."""
    reason = after_error(error, app_name).reason
    assert reason is not None
    is_final = isinstance(error, Refusal | Rejected | WebhookDown)
    return Verdict.of(Answer.DOES_NOT_FIT if is_final else Answer.COULD_NOT_TELL, reason)
