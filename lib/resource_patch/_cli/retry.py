"""`retry`: let the charm try the values again that were rolled back."""

from __future__ import annotations

from .._errors import Conflict
from .._reconcile.rollback import end, rolled_back
from .console import Console
from .failure import Exit
from .target import Target

_ATTEMPTS = 5
"""The controller's updates of the status also make a write conflict."""


def run(target: Target, console: Console) -> Exit:
    """Remove the record of the rollback. The charm makes the change, after its usual checks."""
    app = target.app
    for attempts_left in reversed(range(_ATTEMPTS)):
        reason = rolled_back(app.live())
        console.result["rolled_back"] = reason and str(reason)
        if reason is None:
            console.say(f"No change of {target} is rolled back, so there is nothing to retry.")
            break
        try:
            end(app)
        except Conflict:
            if not attempts_left:
                raise
            app.pause()
        else:
            console.say(f"{target} had {reason}.")
            console.say("The charm will try those values again at its next update-status.", "good")
            break
    return Exit.FINE
