"""Why a unit is not Active, as data. The modules here hold every word of every status.

Code raises, returns and compares a `Reason`. Only `Reason.line` joins its cause and its way out.
"""

from __future__ import annotations

import enum
import string
from collections.abc import Mapping
from typing import NamedTuple

from .._text import STATUS_WIDTH, clip, printable, quote

_NAME_WIDTHS = (None, 64, 48, 40, 32, 24, 18)


class Code(enum.Enum):
    """A kind of reason: the words of its cause and, where there is one, of its usual way out.

    Both are format strings over the reason's facts, and a fact may itself be a `Reason`.
    `{typed:q}` quotes the start of what a user typed, and `{typed:q40}` its first 40 characters.
    `{node:name}` marks a name or a path, whose middle may be left out if the line is too long.
    """

    def __init__(self, cause: str, way_out: str = "") -> None:
        self.cause = cause
        self.way_out = way_out

    def __call__(self, **facts: object) -> Reason:
        """Return a reason of this kind."""
        return Reason(self, facts)


class Reason(NamedTuple):
    """A code and its facts. `str()` gives the cause alone."""

    code: Code
    facts: Mapping[str, object] = {}
    advice: Reason | None = None
    """The way out, where the code's own does not suit."""

    def advising(self, advice: Reason | None) -> Reason:
        """Return the same cause with another way out; None keeps the present one."""
        return self._replace(advice=advice or self.advice)

    def within(self, place: str) -> Reason:
        """Return the same reason, saying in which option or container its cause lies."""
        return Common.WITHIN(place=place, reason=self, way_out=self.way_out)

    @property
    def way_out(self) -> str:
        """What would end it, in words; blank if we know of nothing."""
        return _Words().way_out(self)

    def line(self) -> str:
        """Return the cause and the way out as one line that fits `juju status`.

        To make room, long names are shortened first, and then the way out; never the cause.
        """
        cause = way_out = ""
        for width in _NAME_WIDTHS:
            words = _Words(width)
            cause, way_out = printable(words.cause(self)), printable(words.way_out(self))
            if len(line := "; ".join(filter(None, (cause, way_out)))) <= STATUS_WIDTH:
                return line
        room = STATUS_WIDTH - len(f"{cause}; ")
        return f"{cause}; {clip(way_out, room)}" if room >= 20 else clip(cause, STATUS_WIDTH)

    def __str__(self) -> str:
        return _Words().cause(self)

    def __hash__(self) -> int:
        return hash(self.code)


class Common(Code):
    """Reasons that carry other words."""

    WITHIN = "{place}: {reason}", "{way_out}"
    VERBATIM = "{cause}", "{way_out}"
    """Words that are not ours to choose: the charm's own, or those that an earlier hook stored."""


class _Words(string.Formatter):
    def __init__(self, name_width: int | None = None) -> None:
        self._name_width = name_width

    def cause(self, reason: Reason) -> str:
        return self.vformat(reason.code.cause, (), reason.facts)

    def way_out(self, reason: Reason) -> str:
        if reason.advice:
            return self.cause(reason.advice)
        return self.vformat(reason.code.way_out, (), reason.facts)

    def format_field(self, value: object, format_spec: str) -> str:
        if format_spec.startswith("q"):
            return quote(value, int(format_spec[1:] or 24))
        text = self.cause(value) if isinstance(value, Reason) else str(value)
        width = self._name_width
        if format_spec == "name" and width and len(text) > width:
            return f"{text[: width // 3]}...{text[width // 3 + 3 - width :]}"
        return text
