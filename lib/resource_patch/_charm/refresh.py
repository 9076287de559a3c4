"""What Juju can tell us about a charm's use of the charm-refresh library."""

from __future__ import annotations

from collections.abc import MutableMapping

import ops

from .._reasons.in_place import Resizing
from .._reasons.refresh import Refresh
from .._reconcile.hook import CharmRefresh
from .._reconcile.outcome import Outcome

PEER_RELATION = "refresh-v-three"
_ENDING_BY_THEMSELVES = (*Refresh, Resizing.ROLLOUT_FIRST, Resizing.SETTLING)


def has_charm_refresh(charm: ops.CharmBase) -> bool:
    """Report whether a charm declares charm-refresh's peer relation."""
    return PEER_RELATION in charm.meta.peers


class PeerRelation:
    """charm-refresh's peer relation, and this unit's notes about waiting for it."""

    def __init__(self, model: ops.Model, notes: MutableMapping[str, str]) -> None:
        self._model = model
        self._notes = notes

    def as_facts(self) -> CharmRefresh:
        """Return what a decision must know of charm-refresh."""
        # Juju creates the relation after `install`.
        relation = self._model.get_relation(PEER_RELATION)
        stored = relation.data[self._model.app] if relation else ()
        return CharmRefresh(
            has_stored_versions="original_charm_version" in stored,
            has_started_workload="started" in self._notes,
            # The leader lowers a partition in every hook, so it is safe only during one of its own.
            may_hold_partition=self._model.unit.is_leader(),
        )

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
        if could_start_change and outcome.reason and outcome.reason.code in _ENDING_BY_THEMSELVES:
            self._notes["postponed"] = "yes"
        elif could_start_change:
            self._notes.pop("postponed", None)
