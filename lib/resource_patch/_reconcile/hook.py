"""One hook of one unit: how much it may do, what it reads, and what it remembers."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import MutableMapping
from typing import TYPE_CHECKING

from .._errors import Forbidden
from .._kube.amounts import amounts_in_force, amounts_of
from .._kube.managed_fields import we_own
from .._kube.objects import Slot, runs_hooks
from .._quantity import Quantity
from .._reasons import Common, Reason
from .._spec.model import Desired
from .._statefulset.annotation import ANNOUNCED, CHANGES
from .._statefulset.client import StatefulSetClient
from .._statefulset.snapshot import Snapshot
from .._text import digest
from .refresh import CharmRefresh, runs_old_code
from .status import Outcome, of_unstarted_change

if TYPE_CHECKING:
    from .._kube import types as k8s
    from .turn import Turn


class Trigger(enum.IntEnum):
    """How much a hook may do; each level includes those before it."""

    QUERY = enum.auto()
    """Nothing but reads and dry runs."""
    ANY_HOOK = enum.auto()
    """Finish a recorded step."""
    UPDATE_STATUS = enum.auto()
    """Start a change, unless this unit's pod is from an earlier template."""
    CONFIG = enum.auto()
    """Start a change, unless this unit runs the charm from before a refresh."""


class Hook:
    """What the stages of the loop share.

    `notes` is a cache on the unit's disk. It saves later hooks from repeating a check, and may
    vanish at any time.
    """

    def __init__(
        self,
        app: StatefulSetClient,
        pod_name: str,
        notes: MutableMapping[str, str],
        charm_refresh: CharmRefresh | None = None,
    ) -> None:
        self.charm_refresh = charm_refresh
        self.app = app
        self.pod_name = pod_name
        self.turn: Turn | None = None
        """Set once this hook has begun to check a change."""
        self.has_begun_rollout = False
        self.has_begun_resize = False
        """Two units with different configs must not resize back and forth for a whole hook."""
        self.put_back_for: Reason | None = None
        self.notes = notes
        self._lone_pod: k8s.Pod | None = None

    def read(self, *, patient: bool = False) -> Snapshot:
        """Return the application. Unless `patient`, believe the first 403."""
        try:
            live = self.app.live(patient=patient)
        except Forbidden:
            self.notes["untrusted"] = "yes"
            raise
        self.notes.pop("untrusted", None)
        if we_own(live.statefulset, ("spec", "template")):
            self.notes["patched"] = "yes"
        else:
            self.notes.pop("patched", None)
        return live

    def own_pod(self) -> k8s.Pod | None:
        """Return this unit's pod, which even an untrusted application may read."""
        if self._lone_pod is None and "untrusted" not in self.notes:
            with contextlib.suppress(Forbidden):
                return self.read().pod(self.pod_name)
        self._lone_pod = self._lone_pod or self.app.api.find(self.app.pod_path(self.pod_name))
        return self._lone_pod

    def in_force(self) -> dict[Slot, Quantity] | None:
        """Return the amounts that this unit's pod has, or None if there is no such pod."""
        pod = self.own_pod()
        if pod is None:
            return None
        return amounts_in_force(pod) if pod is self._lone_pod else self.app.live().in_force(pod)

    def needs_trust(self, desired: Desired) -> bool:
        """After a 403, report whether we had something to set, or to take off again."""
        return "untrusted" not in self.notes or self._has_work(desired)

    def should_wait_for_roles(self, desired: Desired, trigger: Trigger) -> bool:
        """A 403 is retried for seconds, which a charm that is simply untrusted should not pay."""
        if "untrusted" in self.notes and trigger < Trigger.CONFIG:
            return False
        if self._has_work(desired):
            return True
        try:
            self.read()
        except Forbidden:
            pod = self.own_pod()
            if not (pod and any(slot.container in desired.containers for slot in amounts_of(pod))):
                raise  # There is nothing to set, and nothing that could be left over.
        return True

    def may_start(self, live: Snapshot, trigger: Trigger) -> bool:
        """Report whether this hook may start a change."""
        if trigger < Trigger.UPDATE_STATUS:
            return False
        if self.charm_refresh and not self.charm_refresh.has_stored_versions():
            return False
        pod = live.pod(self.pod_name)
        if pod and runs_old_code(live, pod):
            from .rollback.record import has_rolled_out, read_change

            # Unlike a rollback, its write would leave the new code free to try the same again.
            change = read_change(live.statefulset)
            if change and not has_rolled_out(change, live.statefulset):
                return False
        elif trigger is Trigger.CONFIG or (pod and not live.is_behind(pod)):
            return True
        # The units that could have the newer code are the ones that cannot run.
        down = [failing for failing, _ in live.failing_pods if not runs_hooks(failing)]
        return any(not live.is_behind(stuck) for stuck in (*live.stuck_pods, *down))

    def remember(self, live: Snapshot, desired: Desired, outcome: Outcome | None) -> None:
        """Keep what a check found, for hooks that may start no change. None means it passed."""
        self.notes.update(
            situation=_situation(live, desired),
            refusal=outcome.message if outcome else "",
            state=outcome.state if outcome else "",
        )

    def recall(self, live: Snapshot, desired: Desired) -> Outcome | None:
        """Return the outcome of the last check, if it was made on the same StatefulSet."""
        if self.notes.get("situation") != _situation(live, desired):
            return None
        if not self.notes["refusal"]:
            return of_unstarted_change(live, self.pod_name)
        state = "waiting" if self.notes.get("state") == "waiting" else "blocked"
        return Outcome(state, Common.VERBATIM(cause=self.notes["refusal"], way_out=""))

    def forget(self) -> None:
        """Drop what `remember` kept."""
        self.notes.pop("situation", None)

    def _has_work(self, desired: Desired) -> bool:
        return not desired.is_empty() or "patched" in self.notes


def _situation(live: Snapshot, desired: Desired) -> str:
    """Return a digest of all that a check rests on, the rest of the cluster aside."""
    annotations = {**live.annotations, CHANGES: {**live.changes, ANNOUNCED: None}}
    return digest([annotations, live.template, live.replicas, desired.fingerprint()])
