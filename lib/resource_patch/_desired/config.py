"""Read a wish from a charm's config options. This path imports no pydantic."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from .._errors import Refusal
from .._kube.objects import Slot
from .._kube.resources import GPU, STANDARD, read_name
from .._quantity import Quantity
from .._text import nearest, quote
from .builder import Builder
from .model import MODES, POLICIES, Desired, Override, Settings, read_choice
from .parse_amount import read_amount

if TYPE_CHECKING:
    from .._overrides.policy import OverridePolicy

Options = Mapping[str, object]
"""Every option that a charm declares, with None for those that are unset."""

PREFLIGHT_OPTION = "resource-preflight"
MODE_OPTION = "resize-mode"
POD_OVERRIDES = "pod-overrides"
CONTAINER_OVERRIDES = "container-overrides"
EXTENDED_RESOURCES = "extended-resources"

_AMOUNT_OPTION = re.compile(
    rf"({'|'.join(STANDARD)}|gpu|hugepages-[0-9]+[kmg]i)(?:-(request|limit))?"
)
_MAX_LIST_LENGTH = 4096


class Recipe(NamedTuple):
    """The author's side of `from_config`. Each map is flat, or has one map for each container."""

    containers: tuple[str, ...]
    default_requests: Mapping[str, Any] = {}
    default_limits: Mapping[str, Any] = {}
    min_allowed: Mapping[str, Any] = {}
    max_allowed: Mapping[str, Any] = {}
    resize_policy: Mapping[str, Any] = {}
    override_policy: OverridePolicy | None = None
    settings: Settings = Settings()


def read_config(recipe: Recipe, options: Options) -> Desired:
    """Return what the options ask for, over the recipe's defaults, or raise `Refusal`."""
    builder = Builder(recipe.containers, recipe.override_policy)
    for container in recipe.containers:
        builder.set_defaults(container, "requests", _share(recipe, "default_requests", container))
        builder.set_defaults(container, "limits", _share(recipe, "default_limits", container))
        builder.set_resize_policy(container, _share(recipe, "resize_policy", container))
        own = dict(_options_of(container, recipe, options))
        _set_amounts(builder, container, own, options)
        for option in (option for option, role in own.items() if role == CONTAINER_OVERRIDES):
            _add_overrides(builder, container, option, options[option])
        least, most = (_share(recipe, key, container) for key in ("min_allowed", "max_allowed"))
        builder.check_bounds(container, least, most)
    for option, typed in _set_options(options, POD_OVERRIDES):
        _add_overrides(builder, None, option, typed)
    return builder.finish(recipe.settings)


def with_chosen_policy(desired: Desired, options: Options) -> Desired:
    """Let the `resource-preflight` option overrule the author."""
    for option, typed in _set_options(options, PREFLIGHT_OPTION):
        policy = read_choice(option, typed, POLICIES)
        desired = desired._replace(settings=desired.settings._replace(preflight=policy))
    return desired


def with_chosen_mode(desired: Desired, options: Options) -> Desired:
    """Let the `resize-mode` option overrule the author."""
    for option, typed in _set_options(options, MODE_OPTION):
        mode = read_choice(option, typed, MODES)
        desired = desired._replace(settings=desired.settings._replace(mode=mode))
    return desired


def with_changes(options: Options, changes: Options) -> Options:
    """Return the options as `juju config` would leave them; an unknown one is a `Refusal`."""
    declared = {dashed(option): option for option in options}
    result = dict(options)
    for name, value in changes.items():
        option = name if name in options else declared.get(dashed(name))
        if option is None:
            likely = nearest(name, options)
            way_out = f"did you mean {likely}?" if likely else ""
            raise Refusal(f"unknown option {quote(name, 40)}", way_out)
        result[option] = value
    return result


def dashed(option: str) -> str:
    """Return an option's name in the one spelling that we compare."""
    return option.lower().replace("_", "-")


def _is_set(typed: object) -> bool:
    return typed is not None and (not isinstance(typed, str) or bool(typed.strip()))


def _set_options(options: Options, role: str) -> list[tuple[str, object]]:
    return [
        (name, typed) for name, typed in options.items() if dashed(name) == role and _is_set(typed)
    ]


def _share(recipe: Recipe, argument: str, container: str) -> Mapping[str, object]:
    """Return one container's part of an argument: the flat entries, then its own."""
    given: Mapping[str, Any] = getattr(recipe, argument)
    nested = {key: cast("Options", own) for key, own in given.items() if isinstance(own, Mapping)}
    for stranger in nested.keys() - set(recipe.containers):
        raise Refusal(f"{argument} names container {quote(stranger)}, which from_config lacks")
    flat = {key: value for key, value in given.items() if key not in nested}
    return {**flat, **nested.get(container, {})}


def _options_of(container: str, recipe: Recipe, options: Options) -> Iterator[tuple[str, str]]:
    """Yield each option that could be about a container, with its name less the prefix."""
    prefix = f"{dashed(container)}-"
    for option in options:
        name = dashed(option)
        if len(recipe.containers) == 1 and has_role(name):
            yield option, name
        elif name.startswith(prefix) and has_role(name.removeprefix(prefix)):
            yield option, name.removeprefix(prefix)


def has_role(name: str) -> bool:
    """Report whether a dashed name, less any prefix, is that of a container's option."""
    return name in (CONTAINER_OVERRIDES, EXTENDED_RESOURCES) or bool(_AMOUNT_OPTION.fullmatch(name))


def _set_amounts(
    builder: Builder, container: str, roles: Mapping[str, str], options: Options
) -> None:
    seen: dict[Slot, tuple[str, Quantity]] = {}
    for option, role in roles.items():
        for slot, typed, label in _amounts_in(container, option, role, options[option]):
            builder.offer(slot, option)
            amount = read_amount(slot.resource, typed, label)
            if amount is None:
                continue
            other, earlier = seen.setdefault(slot, (label, amount))
            if earlier != amount:
                raise Refusal(f"{other} {earlier} and {label} {amount} disagree", "unset one")
            builder.set(slot, amount, label, option)


def _amounts_in(
    container: str, option: str, role: str, typed: object
) -> Iterator[tuple[Slot, object, str]]:
    """Yield the slots that one option sets, each with its value and its name in messages."""
    if role == "gpu" and isinstance(typed, bool):
        return  # A switch of that name is the charm's own.
    if match := _AMOUNT_OPTION.fullmatch(role):
        resource = GPU if match[1] == "gpu" else read_name(match[1])
        side = "requests" if match[2] == "request" else "limits"
        yield Slot(container, side, resource), typed, option
    elif role == EXTENDED_RESOURCES and _is_set(typed):
        if not isinstance(typed, str) or len(typed) > _MAX_LIST_LENGTH:
            raise Refusal(f"{option} {quote(typed)} is not a short list", f"write {GPU}=1, ...")
        text = re.sub(r"\s*[=:]\s*", "=", typed.lstrip("\ufeff"))
        # Entries end at a separator or before the next name; the comma of `1,5Gi` is neither.
        for entry in re.split(r"[;\n]|,(?![0-9][^,;=]*?(?:[,;\s]|$))|\s+(?=[^\s=]+=)", text):
            name, equals, amount = entry.strip().partition("=")
            if name or equals:
                yield _listed(container, option, name, amount)


def _listed(container: str, option: str, name: str, amount: str) -> tuple[Slot, object, str]:
    if not amount:
        raise Refusal(f"{option}: {quote(name, 40)} has no amount", f"write it like {GPU}=1")
    try:
        resource = read_name(name)
    except Refusal as refusal:
        raise refusal.within(option) from None
    return Slot(container, "limits", resource), amount, f"{option}: {resource}"


def _add_overrides(builder: Builder, container: str | None, option: str, typed: object) -> None:
    if not _is_set(typed):
        return
    if not isinstance(typed, str):
        raise Refusal(f"{option} {quote(typed)} is not text", "give YAML or JSON")
    from .._overrides.parse import read_patches

    for patch in read_patches(typed, option):
        builder.add_override(Override(option, container, patch, from_config=True))
