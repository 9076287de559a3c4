"""The one place that sleeps."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")


def wait(
    seconds: float, until: Callable[[], _Result] | None = None, *, every: float = 0.25
) -> _Result | None:
    """Let the seconds pass, or return the first true result of `until`, which is tried at once."""
    deadline = time.monotonic() + seconds
    while not (result := until and until()) and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(every, left) if until else left)
        if until is None:
            break
    return result
