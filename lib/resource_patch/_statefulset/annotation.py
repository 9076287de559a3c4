"""Our two annotations on the StatefulSet: all that must outlast a hook and its pod.

The first release takes any new key in `ANNOTATION` for damage, so new state goes in `CHANGES`.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .._errors import Refusal
from .._kube.amounts import nest
from .._kube.objects import SIDES, STATE_ANNOTATION, Json, Slot, name_of
from .._quantity import Quantity
from .._reasons.reconcile import Template

if TYPE_CHECKING:
    from .._kube import types as k8s

ANNOTATION = STATE_ANNOTATION
VERSION = 1
CHANGES = "charm-resource-patch/changes"
ANNOUNCED = "announced"
"""The key in `CHANGES` of a change that is about to be written."""
SCALE_UP = "scale_up"
"""The key in `CHANGES` under which a request for nodes is kept."""

_T = TypeVar("_T")


class Size(NamedTuple):
    """Where a resize leads."""

    template: Mapping[Slot, Quantity]
    """All the amounts that we own in the template at the end."""
    pods: Mapping[Slot, Quantity]
    """The cpu and memory to give each running pod."""


class Resize(NamedTuple):
    """An in-place resize that is under way. Which part of it is done shows in the cluster."""

    goal: Size
    undo: Size | None
    """The way back, or None when this resize is the way back."""
    since: float
    added_limits: frozenset[Slot] = frozenset()
    """Limits that the pods lacked. Kubernetes cannot take a limit off a running pod again."""


class Infeasible(NamedTuple):
    """A resize that a kubelet has refused, kept so that we do not ask it again."""

    key: str
    """A digest of the amounts and of the nodes that they were refused on."""
    cause: str


class Record(NamedTuple):
    """The annotation's content."""

    overrides: Any = None
    """What the overrides replaced, in the form that `_overrides.overlay` gave it."""
    outdated: tuple[str, ...] = ()
    """Revisions that hold something which we have since taken off, or overridden otherwise."""
    resize: Resize | None = None
    infeasible: Infeasible | None = None
    resized_at: float = 0
    leftovers: frozenset[tuple[str, Slot]] = frozenset()
    """Limits that a resize added and its way back could not remove, each with its pod's UID."""


def read_record(statefulset: k8s.StatefulSet) -> Record:
    """Return a StatefulSet's record, or raise `Refusal` if it must not be overwritten."""
    text = statefulset["metadata"].get("annotations", {}).get(ANNOTATION)
    if text is None:
        return Record()
    try:
        stored = json.loads(text)
        version = _typed(stored["version"], int)
        if version == VERSION:
            return _decode(stored)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        version = 0
    if version > VERSION:
        raise Refusal(Template.ANNOTATION_NEWER(annotation=ANNOTATION, version=version))
    raise Refusal(Template.ANNOTATION_DAMAGED(annotation=ANNOTATION, app=name_of(statefulset)))


def read_changes(statefulset: k8s.StatefulSet) -> Json:
    """Return the second annotation, in which each feature has a key; empty if it is damaged."""
    try:
        text = statefulset["metadata"].get("annotations", {}).get(CHANGES, "{}")
        return _typed(json.loads(text), dict[str, Any])
    except (ValueError, TypeError, RecursionError):
        return {}


def write_record(record: Record) -> str:
    """Return the annotation's text."""
    stored: Json = {"version": VERSION}
    if record.overrides is not None:
        stored["overrides"] = record.overrides
    if record.outdated:
        stored["outdated"] = record.outdated
    if resize := record.resize:
        stored["resize"] = {
            "goal": _encode_size(resize.goal),
            "undo": resize.undo and _encode_size(resize.undo),
            "since": resize.since,
            "added_limits": sorted([slot.container, slot.resource] for slot in resize.added_limits),
        }
    if record.infeasible:
        stored["infeasible"] = record.infeasible._asdict()
    if record.resized_at:
        stored["resized_at"] = record.resized_at
    if record.leftovers:
        stored["leftovers"] = sorted([uid, s.container, s.resource] for uid, s in record.leftovers)
    return json.dumps(stored, separators=(",", ":"))


def _encode_size(size: Size) -> Json:
    return {"template": nest(size.template), "pods": nest(size.pods)}


def _decode(stored: Json) -> Record:
    if stored.keys() - {"version", *Record._fields}:
        raise KeyError("a key that this format lacks")
    resize, infeasible = stored.get("resize"), stored.get("infeasible")
    return Record(
        overrides=stored.get("overrides"),
        outdated=tuple(_typed(name, str) for name in _typed(stored.get("outdated", []), list[Any])),
        resize=None if resize is None else _decode_resize(resize),
        infeasible=None
        if infeasible is None
        else Infeasible(_typed(infeasible["key"], str), _typed(infeasible["cause"], str)),
        resized_at=_time(stored.get("resized_at", 0)),
        leftovers=frozenset(
            (_typed(uid, str), _decode_limit(*limit)) for uid, *limit in stored.get("leftovers", ())
        ),
    )


def _decode_resize(stored: Json) -> Resize:
    return Resize(
        goal=_decode_size(stored["goal"]),
        undo=None if stored["undo"] is None else _decode_size(stored["undo"]),
        since=_time(stored["since"]),
        added_limits=frozenset(_decode_limit(*limit) for limit in stored["added_limits"]),
    )


def _decode_limit(container: Any, resource: Any) -> Slot:
    return Slot(_typed(container, str), "limits", _typed(resource, str))


def _decode_size(stored: Json) -> Size:
    return Size(_unnest(stored["template"]), _unnest(stored["pods"]))


def _unnest(nested: Json) -> dict[Slot, Quantity]:
    return {
        Slot(container, SIDES[SIDES.index(side)], resource): Quantity(text)
        for container, sides in nested.items()
        for side, amounts in sides.items()
        for resource, text in amounts.items()
    }


def _time(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError("not a time")
    return value


def _typed(value: Any, kind: type[_T]) -> _T:
    if type(value) is not getattr(kind, "__origin__", kind):
        raise TypeError("a value of the wrong type")
    return value
