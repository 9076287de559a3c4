"""Read the standard config options."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence

from .._errors import Refusal
from .._kube.objects import Slot
from .._kube.resources import GPU, STANDARD, read_name
from .._quantity import Quantity
from .._reasons.spec import Config
from .model import Instance, Options, Override, did_you_mean
from .parse_amount import read_amount

PREFLIGHT_OPTION = "resource-preflight"
ROLLBACK_OPTION = "resource-rollback"
SCALE_UP_OPTION = "resource-scale-up"
MODE_OPTION = "resize-mode"
POD_OVERRIDES = "pod-overrides"
CONTAINER_OVERRIDES = "container-overrides"
EXTENDED_RESOURCES = "extended-resources"

_AMOUNT_OPTION = re.compile(
    rf"({'|'.join(STANDARD)}|gpu|hugepages-[0-9]+[kmg]i)(?:-(request|limit))?"
)
_MAX_LIST_LENGTH = 4096


def amounts(
    instance: Instance, options: Options
) -> Iterator[tuple[Slot, Quantity | None, str, str]]:
    """Yield (slot, amount or None, name in messages, option) for all that options could set."""
    seen: dict[Slot, tuple[str, Quantity]] = {}
    for container, option, role in _container_options(instance, options):
        for slot, typed, label in _amounts_in(container, option, role, options[option]):
            amount = read_amount(slot.resource, typed, label)
            if amount is not None and seen.setdefault(slot, (label, amount))[1] != amount:
                first, earlier = seen[slot]
                raise Refusal(
                    Config.DISAGREE(label=first, amount=earlier, other_label=label, other=amount)
                )
            yield slot, amount, label, option


def overrides(instance: Instance, options: Options) -> Iterator[Override]:
    """Yield the patches in the options that an instance reads."""
    for container, option, role in _container_options(instance, options):
        if role == CONTAINER_OVERRIDES and _is_set(options[option]):
            yield from _patches_in(container, option, options[option])
    if instance.api == "from_config":
        for option, typed in values_of(options, POD_OVERRIDES):
            yield from _patches_in(None, option, typed)


def unread_options(instances: Sequence[Instance], options: Options) -> tuple[list[str], list[str]]:
    """Return the options that are set in vain for lack of a prefix, and those that are read."""
    read = {option for each in instances for _, option, _ in _container_options(each, options)}
    read.update(option for each in instances for option in each.options.values())
    bare = (name for name, typed in options.items() if has_role(dashed(name)) and _is_set(typed))
    return [name for name in bare if name not in read and not _is_switch(name, options)], sorted(
        read
    )


def values_of(options: Options, name: str) -> list[tuple[str, object]]:
    """Return the options of that name, however it is spelled, that are set."""
    return [
        (key, typed) for key, typed in options.items() if dashed(key) == name and _is_set(typed)
    ]


def with_changes(options: Options, changes: Options) -> Options:
    """Return the options as `juju config` would leave them; an unknown one is a `Refusal`."""
    declared = {dashed(option): option for option in options}
    result = dict(options)
    for name, value in changes.items():
        option = name if name in options else declared.get(dashed(name))
        if option is None:
            raise Refusal(Config.UNKNOWN_OPTION(option=name).advising(did_you_mean(name, options)))
        result[option] = value
    return result


@functools.cache
def dashed(option: str) -> str:
    """Return an option's name in the one spelling that we compare."""
    return option.lower().replace("_", "-")


@functools.cache
def has_role(name: str) -> bool:
    """Report whether a dashed name, less any prefix, is that of a container's option."""
    return name in (CONTAINER_OVERRIDES, EXTENDED_RESOURCES) or bool(_AMOUNT_OPTION.fullmatch(name))


def _is_set(typed: object) -> bool:
    return typed is not None and (not isinstance(typed, str) or bool(typed.strip()))


def _is_switch(option: str, options: Options) -> bool:
    """A boolean option named `gpu` is the charm's own."""
    return dashed(option).endswith("gpu") and isinstance(options[option], bool)


def _container_options(instance: Instance, options: Options) -> Iterator[tuple[str, str, str]]:
    """Yield (container, option, its name less the prefix) for each that an instance reads."""
    for container in instance.containers if instance.api == "from_config" else ():
        prefix = f"{dashed(container)}-"
        for option in options:
            name = dashed(option)
            if _is_switch(option, options):
                continue
            if len(instance.containers) == 1 and has_role(name):
                yield container, option, name
            elif name.startswith(prefix) and has_role(name.removeprefix(prefix)):
                yield container, option, name.removeprefix(prefix)


def _amounts_in(
    container: str, option: str, role: str, typed: object
) -> Iterator[tuple[Slot, object, str]]:
    """Yield the slots that one option sets, each with its value and its name in messages."""
    if match := _AMOUNT_OPTION.fullmatch(role):
        resource = GPU if match[1] == "gpu" else read_name(match[1])
        side = "requests" if match[2] == "request" else "limits"
        yield Slot(container, side, resource), typed, option
    elif role == EXTENDED_RESOURCES and _is_set(typed):
        if not isinstance(typed, str) or len(typed) > _MAX_LIST_LENGTH:
            raise Refusal(Config.NOT_A_LIST(option=option, typed=typed))
        text = re.sub(r"\s*[=:]\s*", "=", typed.lstrip("\ufeff"))
        # Entries end at a separator or before the next name; the comma of `1,5Gi` is neither.
        for entry in re.split(r"[;\n]|,(?![0-9][^,;=]*?(?:[,;\s]|$))|\s+(?=[^\s=]+=)", text):
            name, equals, amount = entry.strip().partition("=")
            if name or equals:
                yield _listed(container, option, name, amount)


def _listed(container: str, option: str, name: str, amount: str) -> tuple[Slot, object, str]:
    if not amount:
        raise Refusal(Config.NO_AMOUNT(option=option, entry=name))
    try:
        resource = read_name(name)
    except Refusal as refusal:
        raise refusal.within(option) from None
    return Slot(container, "limits", resource), amount, f"{option}: {resource}"


def _patches_in(container: str | None, option: str, typed: object) -> list[Override]:
    if not isinstance(typed, str):
        raise Refusal(Config.NOT_TEXT(option=option, typed=typed))
    from .._overrides.parse import read_patches

    return [Override(option, container, p, from_config=True) for p in read_patches(typed, option)]
