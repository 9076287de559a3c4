"""Read the settings that code gives, and merge them with those that config gives."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._errors import Refusal
from .._reasons.desired import CharmCode
from .config import MODE_OPTION, PREFLIGHT_OPTION, values_of
from .model import MODES, POLICIES, Instance, Options, Settings, read_choice

DEFAULT = Settings()
NAMES = Settings._fields[:-1]
"""The settings that `Spec` and `from_config` take."""

_STRICTEST_FIRST = ("strict", "enforce", "warn", "off")


def read_settings(given: Mapping[str, object]) -> Settings:
    """Check settings at once: some are first used months later, in the middle of a resize."""
    values: dict[str, Any] = {name: _read(name, value) for name, value in given.items()}
    return Settings(**values, stated=tuple(sorted(values)))


def merge_settings(instances: Sequence[Instance], options: Options) -> Settings:
    """Return the settings that hold for the whole charm. Config overrules code."""
    given = [
        (name, value)
        for settings in (instance.settings for instance in instances)
        for name, value in zip(NAMES, settings, strict=False)
        if name in settings.stated or value != getattr(DEFAULT, name)
    ]
    chosen: dict[str, Any] = {}
    if policies := [value for name, value in given if name == "preflight"]:
        chosen["preflight"] = min(policies, key=_STRICTEST_FIRST.index)
    for option, typed in values_of(options, PREFLIGHT_OPTION):
        chosen["preflight"] = read_choice(option, typed, POLICIES)
    if any(instance.api != "drop-in" for instance in instances):
        for option, typed in values_of(options, MODE_OPTION):
            chosen["mode"] = read_choice(option, typed, MODES)
    changed = ((n, value) for n, value in given if n not in chosen and value != getattr(DEFAULT, n))
    values: dict[str, Any] = {**dict(given), **agreed(changed), **chosen}
    return Settings(**values, stated=tuple(sorted(values)))


def recreated_containers(instances: Sequence[Instance], options: Options) -> tuple[str, ...]:
    """Return the containers of the drop-in, and of each instance that asks for new pods."""

    def recreates(instance: Instance) -> bool:
        is_stated = "mode" in instance.settings.stated and not values_of(options, MODE_OPTION)
        return instance.api == "drop-in" or (is_stated and instance.settings.mode == "recreate")

    return tuple(name for instance in filter(recreates, instances) for name in instance.containers)


def agreed(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Return the pairs as a dict, or raise `Refusal` if they give one key two values."""
    merged: dict[Any, Any] = {}
    for key, value in pairs:
        if merged.setdefault(key, value) != value:
            raise Refusal(CharmCode.SET_TWICE(what=key))
    return merged


def _read(name: str, given: object) -> object:
    if name in ("mode", "preflight"):
        return read_choice(name, given, MODES if name == "mode" else POLICIES)
    if name == "shrink_by_restart":
        return bool(given)
    if not isinstance(given, int | float) or not 0 <= given < math.inf:
        raise Refusal(CharmCode.NOT_SECONDS(key=name, given=given))
    return given
