"""Answer "what if?" with the engine's own checks, and write nothing."""

from __future__ import annotations

from .._desired.model import Desired
from .._errors import ClusterError, Refusal, Rejected
from .._kube.objects import Obj
from .._preflight.check_rollout import check_rollout
from .._preflight.verdict import Answer, Verdict
from .._statefulset.client import StatefulSetClient
from .._statefulset.plan import Plan, make_plan
from .._statefulset.snapshot import Snapshot
from .checks import change_of, new_template
from .in_place.check import NotInPlace, check_in_place
from .status import after_fault


def what_if(app: StatefulSetClient, desired: Desired, replicas: int | None = None) -> Verdict:
    """Return the whole verdict on a wish, in its own mode and whatever the policy.

    Raises:
        Refusal: if the template cannot take the wish at all.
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
    template: Obj,
    replicas: int | None,
) -> Verdict:
    """Return the whole verdict on a template that the server has accepted, in the wish's mode."""
    mode = desired.settings.mode
    if mode != "recreate" and plan.changed:
        verdict = verdict_in_place(app, live, desired, plan, template)
        if verdict.fits and not live.stuck_pods and replicas is None:
            return verdict
        if mode == "in-place" and not verdict.fits:
            return verdict
    change = change_of(live, template, desired.options, replicas)
    return check_rollout(app.api, change, budget=desired.settings.preflight_timeout, thorough=True)


def verdict_in_place(
    app: StatefulSetClient, live: Snapshot, desired: Desired, plan: Plan, template: Obj
) -> Verdict:
    """Return the verdict on resizing the running pods; needing new ones is "does not fit"."""
    try:
        verdict = check_in_place(app, live, desired, plan, template)
    except NotInPlace as obstacle:
        return Verdict(Answer.DOES_NOT_FIT, str(obstacle), (obstacle.cause,))
    assert verdict is not None
    return verdict


def verdict_on(error: Refusal | ClusterError, app_name: str) -> Verdict:
    """Return the verdict that an error of `what_if` amounts to."""
    message = str(error) if isinstance(error, Refusal) else after_fault(error, app_name).message
    is_final = isinstance(error, Refusal | Rejected)
    return Verdict(Answer.DOES_NOT_FIT if is_final else Answer.COULD_NOT_TELL, message)
