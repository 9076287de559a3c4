"""The two ways in which an allocation can end without a yes or a no."""


class Aborted(Exception):
    """The scheduler would stop with this error, and try no other device or node."""


class Unsupported(Exception):
    """We cannot work out what the scheduler would do."""
