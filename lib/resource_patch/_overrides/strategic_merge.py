"""Kubernetes' strategic merge, for patches that have passed `conform`."""

from __future__ import annotations

from typing import Any

from .._kube.objects import Json
from .paths import is_list, is_map
from .schema import Field

DIRECTIVE = "$patch"
RETAIN_KEYS = "$retainKeys"


def merge(original: Json, patch: Json, field: Field) -> Json:
    """Return a map or an object with the patch applied. Neither argument is changed.

    Where there is nothing to replace, the API server drops a `$patch: replace` with all that it
    holds. Here it sets the value, so that an override means the same on any template.
    """
    directive = patch.get(DIRECTIVE)
    if directive == "delete":
        return {}
    merged = {} if directive == "replace" else dict(original)
    if RETAIN_KEYS in patch:
        merged = {key: value for key, value in merged.items() if key in patch[RETAIN_KEYS]}
    for key, value in patch.items():
        if key in (DIRECTIVE, RETAIN_KEYS):
            continue
        if value is None:
            merged.pop(key, None)
        elif is_list(value):
            merged[key] = _merge_list(merged.get(key, []), value, field.member(key))
        elif not is_map(value):
            merged[key] = value
        elif key in merged or value.get(DIRECTIVE) != "delete":
            merged[key] = merge(merged.get(key, {}), value, field.member(key))
    return merged


def _merge_list(original: list[Any], patch: list[Any], field: Field) -> list[Any]:
    entries = [entry for entry in patch if not (is_map(entry) and DIRECTIVE in entry)]
    key = field.merge_key
    if key is None or not original or {DIRECTIVE: "replace"} in patch:
        return [merge({}, entry, field.entry) if is_map(entry) else entry for entry in entries]

    deleted = {entry[key] for entry in patch if DIRECTIVE in entry}
    merged: list[Json] = [entry for entry in original if entry.get(key) not in deleted]
    first = {entry.get(key): index for index, entry in reversed(list(enumerate(merged)))}
    for entry in entries:
        index = first.setdefault(entry[key], len(merged))
        if index == len(merged):
            merged.append({})
        merged[index] = merge(merged[index], entry, field.entry)
    return merged
