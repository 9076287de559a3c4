"""What any patch may hold: JSON values, within fixed bounds."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

from .._errors import Refusal
from .._kube.objects import Obj
from .._quantity import Quantity
from .._text import quote
from .paths import Path, show

MAX_SIZE = 65_536
"""Characters, both as typed and with aliases written out."""
MAX_DEPTH = 20
TOO_LARGE = f"is over {MAX_SIZE} characters"
TOO_DEEP = f"is nested over {MAX_DEPTH} levels deep"


def plain_patch(value: object, source: str) -> Obj:
    """Return a copy of a patch given in code, which must hold only JSON values."""
    room = MAX_SIZE

    def copy(item: object, path: Path) -> Any:
        nonlocal room
        room -= len(item) + 1 if isinstance(item, str) else 1
        if room < 0:
            raise Refusal(f"{source} {TOO_LARGE}", "shorten it")
        if isinstance(item, Mapping | list | tuple) and len(path) >= MAX_DEPTH:
            raise Refusal(f"{source} {TOO_DEEP}")
        if isinstance(item, Mapping):
            members = cast("Mapping[object, object]", item)
            return {key_of(key, path): copy(members[key], (*path, str(key))) for key in members}
        if isinstance(item, list | tuple):
            entries = cast("Sequence[object]", item)
            return [copy(entry, (*path, index)) for index, entry in enumerate(entries)]
        if isinstance(item, Quantity):
            return str(item)
        if isinstance(item, str) and is_unicode(item):
            return str.__str__(item)  # A string enum's value, not its name.
        if item is None or (isinstance(item, int) and item.bit_length() < 64):
            return item
        if isinstance(item, float) and math.isfinite(item):
            return item
        raise Refusal(f"{source}: {show(path)} is {quote(item)}, which is not a JSON value")

    def key_of(key: object, path: Path) -> str:
        if not isinstance(key, str):
            raise Refusal(f"{source}: key {quote(key)} in {show(path)} is not text", "quote it")
        return copy(key, path)

    if not isinstance(value, Mapping):
        raise Refusal(f"{source} is {quote(value)}, which is not a patch", "give a mapping")
    return copy(cast("object", value), ())


def is_unicode(text: str) -> bool:
    """Report whether a text is free of halves of surrogate pairs."""
    return not re.search("[\ud800-\udfff]", text)
