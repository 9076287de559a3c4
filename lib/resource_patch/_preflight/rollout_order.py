"""Which pods the controller will replace or create, and in what order."""

from collections.abc import Sequence
from typing import NamedTuple

from .._errors import Forbidden
from .._kube.client import Api, path
from .._kube.objects import (
    is_finished,
    is_placed,
    is_unscheduled,
    name_of,
    newest_revision,
    revision_of,
)
from .._kube.selectors import selector_of
from .change import Change
from .scheduler.model import Pod


class Step(NamedTuple):
    """The replacement or creation of one replica's pod."""

    new: Pod
    old: Pod | None

    @property
    def leaving(self) -> Pod | None:
        """The old pod, if it frees anything on a node."""
        old = self.old
        return old if old and old.node and not is_finished(old.manifest) else None

    @property
    def was_pending(self) -> bool:
        """Whether the old pod is itself waiting for a node."""
        return self.old is not None and is_unscheduled(self.old.manifest)


def is_no_worse_off(steps: Sequence[Step], index: int) -> bool:
    """Report whether a replica is Pending already, and the change first brings up another such."""
    return steps[index].was_pending and any(step.was_pending for step in steps[:index])


class RolloutOrder(NamedTuple):
    """The replicas that need a new pod, highest ordinal first, and the live pods of the rest."""

    replaced: dict[int, Pod | None]
    staying: list[Pod]
    revision: str | None
    """The new template's ControllerRevision, if it has one already."""


def rollout_order(api: Api, change: Change, *, replace_all: bool = False) -> RolloutOrder:
    """Work out the rollout. A held partition only puts it off, so every ordinal counts."""
    live = {name_of(pod): pod for pod in change.pods}
    order = RolloutOrder({}, [], None if replace_all else _known_revision(api, change))
    for ordinal in reversed(change.ordinals):
        pod = live.get(f"{name_of(change.statefulset)}-{ordinal}")
        if pod is None:
            order.replaced[ordinal] = None
        elif revision_of(pod) == order.revision and is_placed(pod):
            order.staying.append(Pod.of(pod))
        else:
            order.replaced[ordinal] = Pod.of(pod)
    return order


def _known_revision(api: Api, change: Change) -> str | None:
    """Going back to an earlier template reuses its revision, and leaves its pods alone."""
    newest = newest_revision(change.statefulset)
    if newest and change.template == change.live_template:
        return newest
    if all(revision_of(pod) == newest for pod in change.pods):
        return None
    selector = ",".join(map(str, selector_of(change.statefulset["spec"]["selector"])))
    revisions = path("apps/v1", "controllerrevisions", namespace=change.namespace)
    in_use = {revision_of(pod) for pod in change.pods}
    try:
        for revision in api.items(revisions, {"labelSelector": selector}):
            template = revision.get("data", {}).get("spec", {}).get("template")
            if name_of(revision) in in_use and template == {**change.template, "$patch": "replace"}:
                return name_of(revision)
    except Forbidden:
        pass  # Taking every pod to be replaced errs on the safe side.
    return None
