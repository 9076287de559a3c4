"""`retry`: let the charm try the values again that were rolled back."""

from __future__ import annotations

from .._reconcile.way_back import rollback
from .console import Console
from .failure import Exit
from .target import Target


def run(target: Target, console: Console) -> Exit:
    """Remove the record of the rollback. The charm makes the change, after its usual checks."""
    reason = rollback.rolled_back(target.app.snapshot())
    console.result["rolled_back"] = reason and str(reason)
    if reason is None:
        console.say(f"No change of {target} is rolled back, so there is nothing to retry.")
    else:
        target.app.run(lambda live: rollback.end(live) if rollback.rolled_back(live) else None)
        console.say(f"{target} had {reason}.")
        console.say("The charm will try those values again at its next update-status.", "good")
    return Exit.FINE
