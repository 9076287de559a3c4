"""What is stored of the latest change, so that anybody can roll it back."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from .. import _stored
from .._kube.objects import CHANGES_ANNOTATION, Json

if TYPE_CHECKING:
    from .._kube import types as k8s

ROLLBACK = "rollback"
"""The record's key in the annotation."""


class ChangedAmount(NamedTuple):
    """A request or a limit that the change has raised or lowered."""

    container: str
    side: str
    resource: str
    amount: str
    """Blank if it was removed."""
    is_raised: bool
    option: str
    """The config option that sets it; blank if there is none."""

    def describe(self) -> str:
        """Return the amount as a status names it."""
        if not self.amount:
            return f"unset {self.resource} {self.side[:-1]}"
        return f"{self.resource} {self.amount}"


class RollbackCause(NamedTuple):
    """Why a change was rolled back."""

    kind: str
    """The name of a code in `_reasons.rollback`."""
    what: str
    """The part of the change that is to blame, such as "memory 6Gi"."""
    option: str
    pod: str
    detail: str
    """Kubernetes' own words."""
    time: float


class RecordedChange(NamedTuple):
    """A change, as it differs from the last values at which the application ran."""

    id: str
    values: str
    """A digest of the values that were asked for."""
    since: float
    after: float
    """The seconds for which a new pod may fail to come up."""
    in_place: bool
    pods: list[str]
    """The pods that ran before. The failure of any other is not ours."""
    revisions: list[str]
    """The revisions that do not have the change."""
    amounts: list[ChangedAmount]
    fields: list[str]
    """The other fields of the pod, or of a container, that have changed."""
    failing: list[str]
    """The containers that were being OOM-killed already."""
    restarts: dict[str, int]
    """By "pod UID/container", the restarts from before a change in place."""
    previous: Json
    """Our share of the pod template at those last values."""
    overrides: Json | None
    """What the state annotation held under `overrides` at those values."""
    failure: RollbackCause | None = None
    """Set by the write that rolls the change back."""

    def has_rolled_out(self, statefulset: k8s.StatefulSet) -> bool:
        """Report whether every pod has been Ready with the change, as the controller remembers."""
        return statefulset["status"].get("currentRevision", "") not in ("", *self.revisions)


def read_changes(statefulset: k8s.StatefulSet) -> Json:
    """Return the annotation in which each feature has a key; empty if it is damaged."""
    return _stored.parse(statefulset["metadata"].get("annotations", {}).get(CHANGES_ANNOTATION, ""))


def read_change(statefulset: k8s.StatefulSet) -> RecordedChange | None:
    """Return the recorded change, or None if there is none that we can read."""
    return _stored.read(RecordedChange, read_changes(statefulset).get(ROLLBACK))
