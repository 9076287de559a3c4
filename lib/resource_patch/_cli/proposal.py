"""Lay `option=value` words over a live template, since the charm's own config is out of sight."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._desired import config
from .._desired.model import Desired
from .._desired.parse_amount import read_amount
from .._errors import Refusal
from .._kube.objects import SIDES, Obj, Slot, amounts_of
from .._kube.resources import GPU, is_extended, needs_equal_limit, read_name
from .._kube.units import same_amount
from .._overrides.leaves import assemble, flatten
from .._overrides.overlay import apply_all
from .._overrides.paths import Path
from .._overrides.reserved import check_patch
from .._overrides.validate import conform
from .._quantity import Quantity
from .._statefulset.snapshot import Snapshot
from .._text import quote
from .arguments import expanded
from .failure import bad_input
from .template import Edit, container_of, edited, label, our_overrides, path_of

_AMOUNT_OPTIONS = (
    *("cpu", "cpu-request", "cpu-limit", "memory", "memory-request", "memory-limit"),
    *("ephemeral-storage", "ephemeral-storage-request", "gpu", "hugepages-2mi"),
)
_CONTAINER_LISTS = (config.EXTENDED_RESOURCES, config.CONTAINER_OVERRIDES)
_POD_OPTIONS = (config.POD_OVERRIDES, config.PREFLIGHT_OPTION, config.MODE_OPTION)
_MAX_FILE_SIZE = 2**20


class Proposal(NamedTuple):
    """What the options would make of the template."""

    desired: Desired
    template: Obj
    edits: list[Edit]
    assumptions: list[str]


def read_options(words: Sequence[str]) -> dict[str, str]:
    """Return the options of `option=value` words; as for `juju config`, `@FILE` reads a file."""
    options: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals):
            raise bad_input(f"{quote(word, 40)} is not option=value", "write it like memory=2Gi")
        if config.dashed(name) in options:
            raise bad_input(f"option {quote(name, 40)} is given twice")
        options[config.dashed(name)] = _read_file(value[1:]) if value.startswith("@") else value
    return options


def bare_container(live: Snapshot) -> str | None:
    """Return the container that options without a prefix are about, if that is clear."""
    names = live.workloads
    sized = {slot.container for slot in live.our_amounts}.intersection(names)
    return names[0] if len(names) == 1 else sized.pop() if len(sized) == 1 else None


def propose(live: Snapshot, typed: Mapping[str, str]) -> Proposal:
    """Return the template with these options, whoever owns the values that they replace."""
    names = tuple(live.workloads)
    options = {_in_full(live, option): value for option, value in typed.items()}
    if len(options) < len(typed):
        raise bad_input("one option is given both with and without its container's name")
    assumptions: list[str] = []
    if options.keys() != typed.keys():
        assumptions.append(f"the options are for {bare_container(live)}, which the charm sizes")

    before = {slot: a for slot, a in amounts_of(live.template).items() if slot.container in names}
    replaced = _slots_set_by(names, options, before)
    before = {s: a for s, a in before.items() if s in replaced or _could_be_typed(s, a)}
    kept = {slot: amount for slot, amount in before.items() if slot not in replaced}
    requests, limits = (
        {name: {s.resource: a for s, a in kept.items() if s[:2] == (name, side)} for name in names}
        for side in SIDES
    )
    desired = config.read_config(config.Recipe(names, requests, limits), options)
    desired = config.with_chosen_mode(config.with_chosen_policy(desired, options), options)
    assumptions += _assumptions(before, desired, replaced)

    values: dict[Path, Any] = {
        path_of(slot): str(desired.amounts[slot]) if slot in desired.amounts else None
        for slot in sorted(before.keys() | desired.amounts.keys())
        if not same_amount(slot.resource, before.get(slot), desired.amounts.get(slot))
    }
    leaves = flatten(live.template)
    if scopes := _override_scopes(names, options):
        gone = {path for path in our_overrides(live) if container_of(path) in scopes}
        if gone:
            assumptions.append("these overrides replace all that the charm has there now")
        values |= _overridden(leaves, gone, desired)
    edits = [Edit(path, leaves.get(path), value) for path, value in values.items()]
    edits.sort(key=lambda edit: label(edit.path))
    return Proposal(desired, edited(live.template, values), edits, assumptions)


def _read_file(name: str) -> str:
    try:
        with expanded(name).open("rb") as file:
            content = file.read(_MAX_FILE_SIZE + 1)
        if len(content) > _MAX_FILE_SIZE:
            raise bad_input(f"file {quote(name, 60)} is larger than 1 MiB")
        return content.decode()
    except OSError as error:
        raise bad_input(f"cannot read file {quote(name, 60)}: {error.strerror}") from error
    except ValueError as error:
        raise bad_input(f"file {quote(name, 60)} is not UTF-8 text") from error


def _in_full(live: Snapshot, option: str) -> str:
    """Return an option with the prefix that it needs, or refuse one that no charm would have."""
    names = live.workloads
    prefixes = [f"{config.dashed(name)}-" for name in names]
    if option in _POD_OPTIONS or any(
        option.startswith(prefix) and config.has_role(option.removeprefix(prefix))
        for prefix in prefixes
    ):
        return option
    if not config.has_role(option):
        own = (*_AMOUNT_OPTIONS, *_CONTAINER_LISTS)
        known = [*_POD_OPTIONS, *(prefix + name for prefix in ("", *prefixes) for name in own)]
        config.with_changes(dict.fromkeys(known), {option: None})  # It names the nearest.
    if not names:
        raise bad_input(f"there is no workload container for {option} to size")
    container = bare_container(live)
    if container is None:
        choices = " or ".join(prefix + option for prefix in prefixes)
        raise bad_input(f"{option} could be for any of {len(names)} containers", f"write {choices}")
    return option if len(names) == 1 else f"{config.dashed(container)}-{option}"


def _containers_with(role: str, names: Sequence[str], options: Mapping[str, str]) -> set[str]:
    return {name for name in names if {role, f"{config.dashed(name)}-{role}"} & options.keys()}


def _override_scopes(names: Sequence[str], options: Mapping[str, str]) -> set[str | None]:
    """Return the containers whose overrides are given, with None for the pod's."""
    pod = [None] if config.POD_OVERRIDES in options else []
    return {*pod, *_containers_with(config.CONTAINER_OVERRIDES, names, options)}


def _slots_set_by(
    names: tuple[str, ...], options: Mapping[str, str], present: Mapping[Slot, Quantity]
) -> set[Slot]:
    """Return the amounts whose present values the options do away with."""
    slots = set(config.read_config(config.Recipe(names), dict.fromkeys(options)).options)
    listed = _containers_with(config.EXTENDED_RESOURCES, names, options)
    slots |= {
        slot
        for slot in present
        if slot.container in listed and is_extended(slot.resource) and slot.resource != GPU
    }
    paired = (slot for slot in slots if needs_equal_limit(slot.resource))
    return slots | {slot._replace(side=side) for slot in paired for side in SIDES}


def _could_be_typed(slot: Slot, amount: Quantity) -> bool:
    """Kubernetes takes amounts, such as `1Mi`, that config may not have. Those stay as they are."""
    try:
        return bool(read_amount(read_name(slot.resource), amount, str(slot)))
    except Refusal:
        return False


def _assumptions(
    before: Mapping[Slot, Quantity], desired: Desired, given: set[Slot]
) -> Iterator[str]:
    for slot, amount in sorted(before.items()):
        now, limit = desired.amounts.get(slot), slot._replace(side="limits")
        if now is None and slot in given and not needs_equal_limit(slot.resource):
            yield f"the charm has no default for the {slot}"
        elif now is None or slot not in desired.defaults:
            continue
        elif not same_amount(slot.resource, now, amount):
            yield (
                f"the {slot} of {amount} is a default of the charm's, and gives way; "
                "if config sets it, change it too"
            )
        elif (
            slot != limit
            and limit in given
            and amount == before.get(limit) != desired.amounts.get(limit)
        ):
            yield (
                f"the {slot} stays {amount}; "
                f"if the charm copies it from the limit, give {slot.resource}-request too"
            )


def _overridden(leaves: Mapping[Path, Any], gone: set[Path], desired: Desired) -> dict[Path, Any]:
    """Return the values that change when the wish's overrides take the place of those `gone`."""
    overrides = [conform(override) for override in desired.overrides]
    for override in overrides:
        check_patch(override)
    base = assemble({path: value for path, value in leaves.items() if path not in gone})
    after = flatten(apply_all(base, overrides))
    return {p: after.get(p) for p in {**leaves, **after} if leaves.get(p) != after.get(p)}
