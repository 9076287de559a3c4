"""`Spec`: what a charm asks for, validated by pydantic."""

from __future__ import annotations

import gc
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, cast

from .._errors import Refusal
from .._kube.objects import SIDES, Slot
from .._kube.resources import read_name
from .._quantity import Quantity
from .._text import clip, nearest, quote
from .builder import Builder
from .model import (
    MODES,
    POLICIES,
    Desired,
    Mode,
    Override,
    Policy,
    RestartPolicy,
    Settings,
    read_choice,
)
from .parse_amount import Typed, read_amount

# Loading pydantic makes enough objects to set off a full collection, which finds no garbage and
# costs a hook more than all of our own modules do.
_was_collecting = gc.isenabled()
gc.disable()
try:
    import pydantic

    _ = pydantic.BaseModel, pydantic.Field  # These load on first use.
finally:
    if _was_collecting:
        gc.enable()

_DEFAULT = Settings()


def _read_amounts(given: object, info: pydantic.ValidationInfo) -> dict[str, Quantity]:
    field = info.field_name or ""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise Refusal(f"{field} is {quote(given)}", "give a map such as {memory: 1Gi}")
    amounts: dict[str, Quantity] = {}
    for name, typed in cast("Mapping[object, object]", given).items():
        resource = read_name(name)
        amount = read_amount(resource, typed, f"{resource} {field.removesuffix('s')}")
        if amount is not None and amounts.setdefault(resource, amount) != amount:
            raise Refusal(f"{field} has {resource} twice", "keep one")
    return amounts


def _write_amounts(amounts: Mapping[str, Quantity]) -> dict[str, str]:
    return {resource: str(amount) for resource, amount in amounts.items()}


def _read_patches(given: object, info: pydantic.ValidationInfo) -> tuple[dict[str, Any], ...]:
    from .._overrides.plain import plain_patch

    field = info.field_name or ""
    if isinstance(given, str):
        raise Refusal(f"{field} is text", "give a map or a list of maps")
    patches = cast("Sequence[object]", given) if isinstance(given, list | tuple) else [given]
    return tuple(plain_patch(patch, field) for patch in patches if patch is not None)


def _read_mode(typed: object) -> Mode:
    return read_choice("mode", typed, MODES)


def _read_policy(typed: object) -> Policy:
    return read_choice("preflight", typed, POLICIES)


def _check_override_policy(given: object) -> object:
    """`pydantic.InstanceOf` would build the class's whole schema in every hook."""
    if given is not None:
        from .._overrides.policy import OverridePolicy

        if not isinstance(given, OverridePolicy):
            raise Refusal(f"override_policy is {quote(given)}", "give an OverridePolicy")
    return given


if TYPE_CHECKING:  # What may be given is wider than what the validators leave.
    from .._overrides.policy import OverridePolicy

    _OverridePolicy = OverridePolicy | None
    _Amounts = Mapping[str, Typed]
    _Patches = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
else:
    _OverridePolicy = Annotated[Any, pydantic.AfterValidator(_check_override_policy)]
    _Amounts = Annotated[
        dict[str, Any],
        pydantic.BeforeValidator(_read_amounts),
        pydantic.PlainSerializer(_write_amounts),
    ]
    _Patches = Annotated[tuple[dict[str, Any], ...], pydantic.BeforeValidator(_read_patches)]
_Seconds = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]


class _Model(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class ContainerSpec(_Model):
    """What one container is to have. Amounts are read as operators type them, into `Quantity`."""

    requests: _Amounts = {}
    limits: _Amounts = {}
    overrides: _Patches = ()
    """Strategic merge patches on the container; their amounts win over the two maps above."""
    resize_policy: Mapping[str, RestartPolicy] = {}
    """Whether resizing `cpu` or `memory` restarts the container. Setting it costs one rollout."""
    min_allowed: _Amounts = {}
    max_allowed: _Amounts = {}


class Spec(_Model):
    """Everything that a charm wants in its pod template; what it leaves out comes off again.

    Raises:
        pydantic.ValidationError: on bad input. Raised inside a charm's callback, it becomes a
            Blocked status with the cause and the likely fix.
    """

    containers: Mapping[str, ContainerSpec]
    pod_overrides: _Patches = ()
    """Strategic merge patches on the pod template, metadata included; later ones win."""
    override_policy: _OverridePolicy = None
    mode: Annotated[Mode, pydantic.BeforeValidator(_read_mode)] = _DEFAULT.mode
    preflight: Annotated[Policy, pydantic.BeforeValidator(_read_policy)] = _DEFAULT.preflight
    preflight_timeout: _Seconds = _DEFAULT.preflight_timeout
    shrink_by_restart: bool = _DEFAULT.shrink_by_restart
    min_resize_interval: _Seconds = _DEFAULT.min_resize_interval
    deferred_timeout: _Seconds = _DEFAULT.deferred_timeout
    in_progress_timeout: _Seconds = _DEFAULT.in_progress_timeout

    @pydantic.model_validator(mode="after")
    def _amounts_go_together(self) -> Spec:
        desired_of(self)
        return self


def desired_of(given: object) -> Desired:
    """Return the wish in a `Spec`, or in a mapping of the same shape."""
    spec = given if isinstance(given, Spec) else Spec.model_validate(given)
    builder = Builder(spec.containers, spec.override_policy)
    for name, container in spec.containers.items():
        for side in SIDES:
            for resource, amount in getattr(container, side).items():
                slot = Slot(name, side, resource)
                builder.set(slot, amount, str(slot))
        for patch in cast("Sequence[Any]", container.overrides):
            builder.add_override(Override(f"{name} overrides", name, patch))
        builder.set_resize_policy(name, container.resize_policy)
        builder.check_bounds(name, container.min_allowed, container.max_allowed)
    for patch in cast("Sequence[Any]", spec.pod_overrides):
        builder.add_override(Override("pod_overrides", None, patch))
    settings = Settings(*(getattr(spec, field) for field in Settings._fields))
    return builder.finish(settings)


def as_refusal(error: ValueError) -> Refusal | None:
    """Return the first finding of a pydantic error as a status, or None for any other error."""
    if not isinstance(error, pydantic.ValidationError):
        return None
    first = error.errors()[0]
    place = [clip(str(step), 40) for step in first["loc"]]
    in_container = len(place) > 2 and place[0] == "containers"
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, Refusal):
        return cause.within(place[1]) if in_container else cause
    if first["type"] == "extra_forbidden":
        likely = nearest(place[-1], [*Spec.model_fields, *ContainerSpec.model_fields])
        way_out = f"did you mean {likely}?" if likely and likely != place[-1] else ""
        return Refusal(f"unknown key {'.'.join(place)}", way_out)
    return Refusal(f"{'.'.join(place) or error.title}: {first['msg']}")
