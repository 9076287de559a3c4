"""Make text from users and from the cluster safe for a status, a log or a terminal."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable

STATUS_WIDTH = 120


def printable(text: str) -> str:
    """Return the text on one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def clip(text: str, width: int) -> str:
    """Return the text as one printable line of at most `width` characters."""
    line = printable(text[: width * 8])
    return line if len(line) <= width else line[: width - 3].rstrip() + "..."


def quote(value: object, width: int = 24) -> str:
    """Return the start of something that a user typed, in quotes."""
    if isinstance(value, int) and value.bit_length() > 256:  # Python refuses to print these.
        return "'...'"
    return f"'{clip(str(value), width)}'"


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the choice that `word` is most likely a misspelling of."""
    import difflib  # Only a misspelling needs it, and every hook loads this module.

    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def digest(value: object) -> str:
    """Return a short fingerprint of JSON values; anything else counts by its `repr`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]
