"""Applications take turns to change, so that no two count on the same room.

Once its pre-flight has passed, a hook announces the change on its own StatefulSet, and then reads
the others'. It writes only while it sees no other announcement. Of two that see each other, the
later withdraws and the earlier waits. Whoever finds that another has changed checks again.
"""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from .._errors import Conflict, Forbidden, Refusal
from .._kube.client import Api, path
from .._kube.connection import wait_time
from .._kube.objects import name_of
from .._reasons import Reason
from .._reasons.reconcile import Rollout
from .._statefulset.annotation import ANNOTATION, ANNOUNCED, read_changes
from .._statefulset.client import StatefulSetClient
from .._statefulset.snapshot import Snapshot

if TYPE_CHECKING:
    from .._kube import types as k8s

LIFETIME = 15.0
"""Seconds for which an announcement holds, besides three times the time that its check took."""
TURN_WAIT = 45.0
"""Seconds for which a hook waits for the others."""
_POLL_PAUSE = 0.2
_LONGEST = 600
"""An announcement that claims more time than this is damaged, or comes from a wrong clock."""


class Announcement(NamedTuple):
    """A change that is about to be written. The smallest goes first."""

    at: float
    namespace: str
    name: str
    until: float


def announcement_of(statefulset: k8s.StatefulSet, now: float | None = None) -> Announcement | None:
    """Return a StatefulSet's announcement, unless it has expired by `now` or is unreadable."""
    stored: Any = read_changes(statefulset).get(ANNOUNCED)
    try:
        at, until = float(stored["at"]), float(stored["until"])
    except (TypeError, ValueError, LookupError, OverflowError):
        return None
    if not (math.isfinite(at) and 0 < until - (now or time.time()) <= _LONGEST):
        return None
    return Announcement(at, statefulset["metadata"]["namespace"], name_of(statefulset), until)


class Others:
    """One listing of the cluster's other StatefulSets."""

    def __init__(self, api: Api, live: Snapshot) -> None:
        from .._preflight.other_rollouts import is_under_way

        self.under_way: list[k8s.StatefulSet] = []
        self.announcements: list[Announcement] = []
        self.versions: set[object] = set()
        # An announcement may expire during a slow listing, after a write that is not in it.
        now = time.time()
        for item in api.items(path("apps/v1", "statefulsets")):
            metadata = item["metadata"]
            if metadata["uid"] != live.statefulset["metadata"]["uid"]:
                self.under_way += filter(is_under_way, [item])
                self.announcements += filter(None, [announcement_of(item, now)])
                record = metadata.get("annotations", {}).get(ANNOTATION)  # It holds a resize.
                self.versions.add((metadata["uid"], metadata.get("generation"), record))


class Turn:
    """One hook's part in taking turns."""

    def __init__(self, app: StatefulSetClient) -> None:
        self.checked: dict[str, Refusal | None] = {}
        """The results of this hook's rollout checks, so that a lost race costs no second one."""
        self._app = app
        self._began = time.time()
        self._patience = wait_time(TURN_WAIT)
        self._checked_beside: Others | None = None
        self._held: Announcement | None = None

    def other_rollouts(self, live: Snapshot) -> list[k8s.StatefulSet] | None:
        """Return the rollouts for the pre-flight to count, or None if we may not list them."""
        try:
            self._checked_beside = self._checked_beside or Others(self._app.api, live)
        except Forbidden:
            return None
        return self._checked_beside.under_way

    def take(self, live: Snapshot) -> Snapshot | Reason:
        """Announce a change, and return the StatefulSet to write it to, or whom we still wait for.

        Raises:
            Conflict: if our StatefulSet or another has changed since the check.
        """
        app, checked_beside = self._app, self._checked_beside
        if checked_beside is None:  # Without a pre-flight, nothing counts on any room.
            return live
        # A slow webhook delays the writes to come as it has delayed the dry runs.
        lifetime = min(LIFETIME + 3 * (time.time() - self._began), _LONGEST / 2)
        while True:
            ours = announcement_of(live.statefulset)
            if ours is None or ours.until - time.time() < lifetime * 2 / 3:
                at, until = round(self._began, 3), round(time.time() + lifetime, 3)
                live = app.annotate(live, {ANNOUNCED: {"at": at, "until": until}})
                earlier, ours = ours, Announcement(at, app.namespace, app.name, until)
                if earlier and earlier == self._held and time.time() < earlier.until:
                    self._held = ours  # It was renewed without a gap.
            others = Others(app.api, live)
            if not others.announcements:
                break
            first = min(others.announcements)
            if first < ours:
                live = app.annotate(live, {ANNOUNCED: None})
            if not self._outlast(first):
                return Rollout.OTHERS_FIRST(app=f"{first.namespace}/{first.name}")
        # Nobody who takes turns can have changed anything while this announcement stood.
        is_current = ours == self._held or others.versions <= checked_beside.versions
        self._held, self._checked_beside = ours, others
        if not is_current:
            self.checked.clear()
            raise Conflict("another application has changed since the check")
        return live

    def confirm(self) -> None:
        """Raise `Conflict` if the announcement has expired, so that another may have gone ahead."""
        if self._held and self._held.until <= time.time():
            raise Conflict("the announcement of the change has expired")

    def _outlast(self, other: Announcement) -> bool:
        """Wait until an announcement has gone; report whether that was in time."""
        # In other namespaces we may be allowed to list StatefulSets, and not to get one.
        where = path("apps/v1", "statefulsets", namespace=other.namespace)
        query = {"fieldSelector": f"metadata.name={other.name}"}
        while self._patience > 0:
            started = time.monotonic()
            time.sleep(_POLL_PAUSE)
            found = list(self._app.api.items(where, query))
            self._patience -= time.monotonic() - started
            if other not in map(announcement_of, found):
                return True
        return False
