"""Waiting on a condition."""

import time

from .client import ApiError

TIMEOUT = 120


def wait_for(condition, what=None, timeout=TIMEOUT):
    """Return the first true value of `condition()`. `what` is text, or a function giving it.

    An object that is not found counts as false, because a pod is away while it is replaced.
    """
    deadline = time.monotonic() + timeout
    pause = 0.03
    while True:
        missing = None
        try:
            if value := condition():
                return value
        except ApiError as error:
            if error.code != 404:
                raise
            missing = error
        if time.monotonic() > deadline:
            described = what() if callable(what) else what or condition.__qualname__
            raise TimeoutError(f"waited {timeout} s for {described}") from missing
        time.sleep(pause)
        pause = min(pause * 1.4, 0.25)
