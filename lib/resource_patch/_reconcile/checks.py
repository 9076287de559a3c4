"""Let a change through, or not: the server's dry run, the pre-flight, and the policy on it."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .._desired.model import POLICIES, Desired, Policy, read_choice
from .._errors import Refusal
from .._kube.objects import Obj, Slot, dig
from .._preflight.verdict import Answer, Verdict
from .._statefulset.client import StatefulSetClient
from .._statefulset.plan import Plan, make_plan
from .._statefulset.snapshot import Snapshot

if TYPE_CHECKING:
    from .._preflight.change import Change

logger = logging.getLogger(__name__)

POLICY_ANNOTATION = "charm-resource-patch/preflight"


class PreflightRefusal(Refusal):
    """The policy does not let a verdict through."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.message or verdict.answer.value)
        self.verdict = verdict


def policy_for(live: Snapshot, desired: Desired) -> Policy:
    """Return the policy in force: the annotation's, or else the wish's."""
    typed = dig(live.statefulset, "metadata", "annotations", POLICY_ANNOTATION, default="")
    if not typed.strip():
        return desired.settings.preflight
    return read_choice(POLICY_ANNOTATION, typed, POLICIES)


def new_template(app: StatefulSetClient, live: Snapshot, desired: Desired, plan: Plan) -> Obj:
    """Return the template as the server would store it, or raise what it has against it."""
    if not plan.changed:
        return live.template
    stored = app.rehearse(live, plan.owned, plan.record, force=plan.force)
    # Writing what the server then drops or rewrites would restart the pods at every hook.
    if (again := make_plan(stored, desired)).changed:
        raise Refusal(
            f"the cluster would not keep {again.describe()}", "look for a webhook or a feature gate"
        )
    return stored.template


def change_of(
    live: Snapshot, template: Obj, options: Mapping[Slot, str], replicas: int | None = None
) -> Change:
    """Return the question for the pre-flight, which loads here."""
    from .._preflight.change import Change

    return Change(live.statefulset, live.pods, template, options, replicas)


def vet_rollout(app: StatefulSetClient, live: Snapshot, desired: Desired, template: Obj) -> None:
    """Raise `PreflightRefusal` unless the policy lets the pods be replaced from this template."""
    policy = policy_for(live, desired)
    if policy != "off":
        from .._preflight.check_rollout import check_rollout

        change = change_of(live, template, desired.options)
        enforce(policy, check_rollout(app.api, change, budget=desired.settings.preflight_timeout))


def enforce(policy: Policy, verdict: Verdict) -> None:
    """Raise `PreflightRefusal` if the policy refuses this verdict, and log all but a "fits"."""
    if verdict.fits:
        return
    if policy == "strict" or (policy == "enforce" and verdict.answer is Answer.DOES_NOT_FIT):
        raise PreflightRefusal(verdict)
    logger.warning("applying under pre-flight policy %s, although: %s", policy, verdict.report())


def log_refusal(app: StatefulSetClient, refusal: PreflightRefusal) -> None:
    """Log the whole verdict, and how an operator who knows better can overrule it."""
    logger.warning(
        "the pre-flight refused the change, and nothing was written: %s\n"
        "If the cluster adds nodes on demand, apply it anyway with `juju config %s "
        "resource-preflight=warn`, where the charm has that option, or with "
        "`kubectl -n %s annotate --overwrite statefulset %s %s=warn`.",
        refusal.verdict.report(),
        app.name,
        app.namespace,
        app.name,
        POLICY_ANNOTATION,
    )
