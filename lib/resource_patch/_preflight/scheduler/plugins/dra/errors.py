"""The two ways in which an allocation can end without a yes or a no."""

from ....._reasons import Reason


class AllocationError(Exception):
    """The base of both."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class Aborted(AllocationError):
    """The scheduler would stop with this error, and try no other device or node."""


class Unsupported(AllocationError):
    """We cannot work out what the scheduler would do."""
