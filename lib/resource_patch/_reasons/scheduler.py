"""Why the scheduler would find no node for a pod, or why we cannot tell."""

from . import Code


class Access(Code):
    """The pre-flight was not allowed to read something."""

    MAY_NOT = "may not {verb} {resource}"
    DENIED = "access denied: {error}"


class AccessAdvice(Code):
    """The way out of a lack of permission."""

    TRUST = "run juju trust {app:name} --scope=cluster"
