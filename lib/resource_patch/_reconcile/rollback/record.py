"""What is stored of the latest change, so that anybody can take it back.

This is part of the guard's program: see `job.program`.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ..._kube import types as k8s
    from ..._kube.objects import Json

CHANGES_ANNOTATION = "charm-resource-patch/changes"
KEY = "rollback"


class Amount(NamedTuple):
    """A request or a limit that the change has raised or lowered."""

    container: str
    side: str
    resource: str
    amount: str
    """Blank if it was removed."""
    is_raised: bool
    option: str
    """The config option that sets it; blank if there is none."""


class Failure(NamedTuple):
    """Why a change was taken back."""

    kind: str
    """The name of a code in `_reasons.rollback`."""
    what: str
    """The part of the change that is to blame, such as "memory 6Gi"."""
    option: str
    pod: str
    detail: str
    """Kubernetes' own words."""
    time: float


class Change(NamedTuple):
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
    amounts: list[Amount]
    fields: list[str]
    """The other fields of the pod, or of a container, that have changed."""
    failing: list[str]
    """The containers that were being OOM-killed already."""
    restarts: dict[str, int]
    """By "pod UID/container", the restarts from before a change in place."""
    previous: Json
    """Our share of the pod template at those last values."""
    overrides: Json | None
    """What the first annotation held under `overrides` at those values."""
    failure: Failure | None = None
    """Set by the write that takes the change back."""

    def as_json(self) -> Json:
        """Return what to store under `KEY`."""
        amounts = [amount._asdict() for amount in self.amounts]
        failure = self.failure and self.failure._asdict()
        return {**self._asdict(), "amounts": amounts, "failure": failure}


_CHANGE_TYPES = (str, str, float, float, bool, list, list, list, list, list, dict, dict, object)


def read_change(statefulset: k8s.StatefulSet) -> Change | None:
    """Return the recorded change, or None if there is none that we can read."""
    try:
        stored = json.loads(statefulset["metadata"].get("annotations", {})[CHANGES_ANNOTATION])[KEY]
        change = Change(*_values(stored, Change._fields, _CHANGE_TYPES))
        amounts = [
            Amount(*_values(amount, Amount._fields, (str, str, str, str, bool, str)))
            for amount in stored["amounts"]
        ]
        if failure := stored.get("failure") or None:
            failure = Failure(*_values(failure, Failure._fields, (str, str, str, str, str, float)))
    except (ValueError, TypeError, LookupError, RecursionError):
        return None
    if not all(isinstance(name, str) for name in (*stored["pods"], *stored["fields"])):
        return None
    return change._replace(amounts=amounts, failure=failure)


def has_rolled_out(change: Change, statefulset: k8s.StatefulSet) -> bool:
    """Report whether every pod has been Ready with the change, as the controller remembers."""
    return statefulset["status"].get("currentRevision", "") not in ("", *change.revisions)


def _values(stored: Json, fields: tuple[str, ...], types: tuple[type, ...]) -> list[Any]:
    """Pick the fields that we know, so that a newer library may add others."""
    values = [stored[field] for field in fields[: len(types)]]
    for value, kind in zip(values, types, strict=True):
        if not isinstance(value, (int, float) if kind is float else kind):
            raise TypeError(f"{value!r} is no {kind}")
    return values
