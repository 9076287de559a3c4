"""Read a time as an operator types it. This is also part of the guard's program."""

from __future__ import annotations

import re

_OFF = ("off", "false", "no", "none", "never", "disabled")
# A decimal comma takes at most two digits, since `1,200` may mean 1200.
_TIME_PART = (
    r"([0-9]*\.[0-9]+|[0-9]+,[0-9]{1,2}|[0-9]+) ?"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) ?"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_time(typed: object) -> float | None:
    """Return the seconds in 120 or 1h30m, or None for `off`; raise `ValueError` for all else."""
    text = " ".join(str(typed).replace("\ufeff", "").lower().split())
    if text in _OFF:
        return None
    text += "s" if re.fullmatch(r"[0-9.,]+", text) else ""
    if not 0 < len(text) <= 40 or re.sub(_TIME_PART, "", text):
        raise ValueError(text)
    parts = re.findall(_TIME_PART, text)
    return sum(float(number.replace(",", ".")) * _SECONDS[unit[0]] for number, unit in parts)
