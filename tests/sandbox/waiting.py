"""Waiting on a condition."""

import time

TIMEOUT = 120


def wait_for(condition, what=None, timeout=TIMEOUT):
    """Return the first true value of `condition()`. `what` is text, or a function giving it."""
    deadline = time.monotonic() + timeout
    pause = 0.03
    while not (value := condition()):
        if time.monotonic() > deadline:
            described = what() if callable(what) else what or condition.__qualname__
            raise TimeoutError(f"waited {timeout} s for {described}")
        time.sleep(pause)
        pause = min(pause * 1.4, 0.25)
    return value
