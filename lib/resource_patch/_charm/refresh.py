"""What Juju can tell us about a charm's use of the charm-refresh library."""

from __future__ import annotations

from collections.abc import MutableMapping

import ops

from .._kube import connection
from .._reasons import Code
from .._reasons.refresh import Refresh
from .._reconcile.status import Outcome

PEER_RELATION = "refresh-v-three"


def has_charm_refresh(charm: ops.CharmBase) -> bool:
    """Report whether a charm declares charm-refresh's peer relation."""
    return PEER_RELATION in charm.meta.peers


class PeerRelation:
    """charm-refresh's peer relation, and this unit's notes about waiting for it."""

    def __init__(self, model: ops.Model, notes: MutableMapping[str, str]) -> None:
        self._model = model
        self._notes = notes

    def has_stored_versions(self) -> bool:
        """Report whether the leader has stored the versions that a refresh starts from."""
        relation = self._model.get_relation(PEER_RELATION)
        if relation is None:  # Juju creates it after `install`, and a unit test may leave it out.
            return connection.is_replaced()
        return "original_charm_version" in relation.data[self._model.app]

    def may_hold_partition(self) -> bool:
        """The leader lowers a partition in every hook, so it is safe only during one of its own."""
        return connection.is_replaced() or self._model.unit.is_leader()

    def has_started_workload(self) -> bool:
        """Report whether this unit has ever been told that it can start its workload."""
        return "started" in self._notes

    @property
    def has_postponed_change(self) -> bool:
        """Whether any hook has to stand in for a config-changed that came too early."""
        return "postponed" in self._notes

    def note_started_workload(self) -> None:
        """Note that this unit's workload may be running, or that it was in an earlier pod."""
        self._notes.setdefault("started", "yes")

    def note(self, outcome: Outcome, *, could_start_change: bool) -> None:
        """Note what later hooks need to know of this one's outcome."""
        if outcome.can_start_workload:
            self.note_started_workload()
        if could_start_change and outcome.reason and _ends_by_itself(outcome.reason.code):
            self._notes["postponed"] = "yes"
        elif could_start_change:
            self._notes.pop("postponed", None)


def _ends_by_itself(code: Code) -> bool:
    from .._reasons.in_place import Resizing

    return code in (*Refresh, Resizing.ROLLOUT_FIRST, Resizing.SETTLING)
