"""Take some options through a hook's own builder, plan and checks, and write nothing."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping, Sequence

from ..._errors import ClusterError, Forbidden, OutOfTime, Refusal, Rejected
from ..._kube.managed_fields import is_ours
from ..._preflight.verdict import Answer, Verdict
from ..._reconcile.checks import new_template
from ..._reconcile.what_if import verdict_in_place, verdict_on, verdict_on_template
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.plan import make_plan
from ..._statefulset.snapshot import Snapshot
from ..failure import explain
from ..report import for_operator
from ..template import Edit, as_stored, edited, planned_edits
from .proposal import propose


class Forecast:
    """What `juju config` with some options would do to one application."""

    def __init__(self, app: StatefulSetClient, options: Mapping[str, str], timeout: float) -> None:
        self.app = app
        self.edits: Sequence[Edit] = ()
        self.assumptions: Sequence[str] = ()
        self.refusal: Refusal | None = None
        """Why a charm would not make the change, even if it fits."""
        self._dead_end: Verdict | None = None
        """The verdict, if there is no template for the pre-flight to check."""
        try:
            self._prepare(options, timeout)
        except (Refusal, Rejected) as error:
            self._dead_end = verdict_on(error, app.name)
            self.refusal = self.refusal or (error if isinstance(error, Refusal) else None)

    def verdict(self, units: int | None = None) -> Verdict:
        """Return the verdict in the charm's mode, for this many units or for those there are."""
        app = self.app
        return self._dead_end or for_operator(
            verdict_on_template(app, app.live(), self._desired, self._plan, self._template, units)
        )

    def verdict_in_place(self) -> Verdict | None:
        """Return the verdict on resizing the running pods, if any would change."""
        app, live = self.app, self.app.live()
        if self._dead_end or not (self._plan.changed and live.placed_pods):
            return None
        try:
            return for_operator(
                verdict_in_place(app, live, self._desired, self._plan, self._template)
            )
        except OutOfTime:
            raise
        except ClusterError as error:
            return Verdict(Answer.COULD_NOT_TELL, str(explain(error)))

    def _prepare(self, options: Mapping[str, str], timeout: float) -> None:
        app, live = self.app, self.app.live()
        desired, self.assumptions = propose(live, options)
        desired = desired._replace(settings=desired.settings._replace(preflight_timeout=timeout))
        try:
            plan = make_plan(live, desired)
        except Refusal as refusal:
            # The manager that owns a value can change it, so it still matters whether that fits.
            self.refusal = refusal
            plan = make_plan(_without_other_owners(live), desired)
        self._desired, self._plan, self.edits = desired, plan, planned_edits(live, plan)
        self._template = edited(live.template, {edit.path: edit.after for edit in self.edits})
        with contextlib.suppress(Forbidden):  # The pre-flight can still tell a reader much.
            self._template = (
                as_stored(app, self._template)
                if self.refusal
                else new_template(app, live, desired, plan)
            )


def _without_other_owners(live: Snapshot) -> Snapshot:
    statefulset = copy.deepcopy(live.statefulset)
    metadata = statefulset["metadata"]
    metadata["managedFields"] = [
        each for each in metadata.get("managedFields", []) if is_ours(each)
    ]
    return Snapshot(statefulset, live.pods)
