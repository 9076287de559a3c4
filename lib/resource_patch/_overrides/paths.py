"""Places in a pod template, and how messages name them."""

from __future__ import annotations

from typing import Any, TypeGuard

from .._kube.managed_fields import EntryKey
from .._kube.managed_fields import Path as Path
from .._kube.managed_fields import container_path as container_path
from .._kube.objects import Json
from .._text import clip


def is_map(value: object) -> TypeGuard[Json]:
    """Report whether a JSON value is an object."""
    return isinstance(value, dict)


def is_list(value: object) -> TypeGuard[list[Any]]:
    """Report whether a JSON value is an array."""
    return isinstance(value, list)


def is_within(path: Path, prefix: Path) -> bool:
    """Report whether a path is the prefix or lies below it."""
    return path[: len(prefix)] == prefix


def within_container(path: Path) -> Path:
    """Return the part of a path below its container, or nothing if it is not in one."""
    return path[3:] if path[:2] in (("spec", "containers"), ("spec", "initContainers")) else ()


def show(path: Path, width: int = 64) -> str:
    """Name a field as its patch would. A name that is too long loses its start."""
    steps = [_show_step(step) for step in within_container(path) or path]
    while len(steps) > 2 and len("".join(steps)) > width:
        steps = ["..", *steps[2 if steps[0] == ".." else 1 :]]
    return "".join(steps).removeprefix("." if steps and steps[0] != ".." else "")


def _show_step(step: str | int | EntryKey) -> str:
    if isinstance(step, str):
        return "." + clip(step.replace("DuringSchedulingIgnoredDuringExecution", "During..."), 48)
    return f"[{step}]" if isinstance(step, int) else f"[{clip(str(step[0][1]), 32)}]"
