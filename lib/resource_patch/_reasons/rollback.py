"""Why a change was taken back."""

from __future__ import annotations

from . import Code


class RolledBack(Code):
    """The unit runs at its previous size. Each code's name is stored on the StatefulSet."""

    NO_ROOM = "{what} rolled back: no node had room", "ask for less"
    NO_NODE = "{what} rolled back: no node would take the pod", "change it"
    NOT_CREATED = "{what} rolled back: the pod was refused: {detail:q50}", "change it"
    REJECTED = "{what} rolled back: the kubelet rejected the pod: {detail:q36}", "change it"
    NO_SANDBOX = "{what} rolled back: the node could not create the pod's sandbox", "change it"
    NOT_STARTED = "{what} rolled back: a container could not start", "change it"
    OOM_KILLED = "{what} rolled back: the container was OOM-killed 3 times", "ask for more"
    EVICTED = "{what} rolled back: the pod was evicted 3 times", "ask for more"
    OTHER = "{what} rolled back: {detail:q70}", "change it"
    """A newer version of the library rolled it back, for a reason unknown to this one."""
    LIMIT_STAYS = (
        "{what} rolled back, but a running pod cannot lose its first limit",
        "delete pod {pod:name}",
    )


class RollbackAdvice(Code):
    """Ways out, where a config option sets the amount."""

    LOWER = "lower {option}"
    RAISE = "raise {option}"
    CHANGE = "change {option}"
