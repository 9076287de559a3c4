"""Take back the Blocked status that a charm set from `patch_failed`, once its cause has gone.

The old interface has no event for success, so such a charm would otherwise stay Blocked.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator

import ops

from resource_patch._charm.coordinator import as_status
from resource_patch._reasons.reconcile import Rollout
from resource_patch._reconcile.outcome import Outcome

_ATTRIBUTE = "_resource_patch_latch"


class Latch(ops.Object):
    """One for each charm, since its instances share a verdict."""

    _stored = ops.StoredState()

    @classmethod
    def of(cls, charm: ops.CharmBase) -> Latch:
        """Return the charm's one latch."""
        if _ATTRIBUTE not in vars(charm):
            setattr(charm, _ATTRIBUTE, cls(charm, "resource-patch"))
        return getattr(charm, _ATTRIBUTE)

    def note(self, container: str, *, is_fine: bool) -> bool:
        """Note whether an instance has ended without a failure, and report the time before."""
        fine = self._recall("fine")
        if is_fine != (container in fine):
            self._stored.fine = sorted({*fine} ^ {container})
        return container in fine

    @contextlib.contextmanager
    def watching(self, message: str) -> Generator[None]:
        """Note it if the block makes the unit Blocked, or leaves it so for this message."""
        before = self.model.unit.status
        yield
        after = self.model.unit.status
        # Juju keeps a status when the pod is replaced, but not this state.
        if after.name == "blocked" and (after != before or message in after.message):
            if _plain(before) != self._recall("held"):
                is_worth_keeping = before != after and before.name not in ("unknown", "error")
                self._stored.before = _plain(before) if is_worth_keeping else None
            self._stored.held = _plain(after)

    def release(self, get_outcome: Callable[[], Outcome]) -> None:
        """Put the earlier status back, unless the charm has set another since."""
        held = self._recall("held")
        if not held:
            return
        self._stored.held = None
        if _plain(self.model.unit.status) != held:
            return
        outcome = get_outcome()
        # A rollout takes this state away with the pod. Any other wait may yet end in a refusal.
        if outcome.state == "waiting" and outcome.reason != Rollout.UNDER_WAY():
            status = as_status(outcome)
            self._stored.held = _plain(status)
        else:
            name, message = self._recall("before") or ("active", "")
            status = ops.StatusBase.from_name(name, message)
        self.model.unit.status = status

    def _recall(self, key: str) -> list[str]:
        return list(getattr(self._stored, key, None) or ())


def _plain(status: ops.StatusBase) -> list[str]:
    return [status.name, status.message]
