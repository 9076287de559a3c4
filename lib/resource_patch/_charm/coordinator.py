"""Join a charm's instances so that each hook has one change and one outcome."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import ops

from .._errors import ClusterError, Forbidden, NoCredentials, Refusal
from .._kube import connection
from .._kube.amounts import nest
from .._kube.client import Api
from .._kube.objects import Slot
from .._quantity import Quantity
from .._reasons import Common
from .._reasons.reconcile import Fault, Harm
from .._reasons.spec import CharmCode
from .._reconcile import rollback
from .._reconcile.hook import Hook, Trigger
from .._reconcile.loop import reconcile
from .._reconcile.status import Outcome, after_error, waiting
from .._reconcile.upkeep import leave_nothing_stuck
from .._reconcile.workload import with_start
from .._spec.builder import build
from .._spec.config import with_changes
from .._spec.model import Desired, Instance, Options
from .._statefulset.client import StatefulSetClient
from .._text import digest, printable
from .refresh import PeerRelation, has_charm_refresh

if TYPE_CHECKING:
    from .._preflight.verdict import Verdict

logger = logging.getLogger(__name__)

Source = Callable[[Options], Instance]
"""Gives what one instance asks for, with these config options. It may run the charm's own code."""

_ATTRIBUTE = "_resource_patch_coordinator"
_IGNORED_HOOKS = ("stop", "remove", "collect_metrics")
"""In the first two the pod is going; the last has no access to the config."""


def as_status(outcome: Outcome) -> ops.StatusBase:
    """Return an outcome as ops' status. A size that hurts is Blocked, although it is in force."""
    hurts = outcome.reason and isinstance(outcome.reason.code, Harm)
    return ops.StatusBase.from_name("blocked" if hurts else outcome.state, outcome.message)


def as_events(given: ops.BoundEvent | Sequence[ops.BoundEvent] | None) -> list[ops.BoundEvent]:
    """Return the events in a `refresh_event` argument."""
    return [given] if isinstance(given, ops.BoundEvent) else list(given or ())


def hooks_of(charm: ops.CharmBase) -> list[ops.BoundEvent]:
    """Return every hook in which there may be something for us to do."""
    hooks = (e for e in charm.on.events().values() if issubclass(e.event_type, ops.HookEvent))
    return [event for event in hooks if event.event_kind not in _IGNORED_HOOKS]


def observe_once(
    framework: ops.Framework,
    events: Iterable[ops.BoundEvent],
    handler: Callable[[Any], None],
    unless: Iterable[ops.BoundEvent] = (),
) -> None:
    """Observe each event once, however often it is listed, unless it is among the others."""
    others = {(event.emitter, event.event_kind) for event in unless}
    for key, event in {(each.emitter, each.event_kind): each for each in events}.items():
        if key not in others:
            framework.observe(event, handler)


def is_under_harness() -> bool:
    """Report whether `Harness` runs the charm. Juju and `ops.testing.Context` name the hook."""
    return "JUJU_DISPATCH_PATH" not in os.environ


class Coordinator(ops.Object):
    """What all of a charm's `ResourcePatch` and drop-in instances share. It raises nothing."""

    _stored = ops.StoredState()

    @classmethod
    def of(cls, charm: ops.CharmBase) -> Coordinator:
        """Return the charm's one coordinator."""
        if _ATTRIBUTE not in vars(charm):
            setattr(charm, _ATTRIBUTE, cls(charm))
        return getattr(charm, _ATTRIBUTE)

    def __init__(self, charm: ops.CharmBase) -> None:
        super().__init__(charm, "resource-patch")
        self._charm = charm
        self._sources: list[Source] = []
        self._hook_path: str | None = None
        self._version = connection.cluster.version
        self._hook: Hook | None = None
        self._last: tuple[Desired | str, Trigger, Outcome] | None = None
        self._has_failed: bool | None = None
        self._stored.set_default(notes={})
        has_peers = has_charm_refresh(charm)
        self._peers = PeerRelation(self.model, self._stored.notes) if has_peers else None

    @property
    def has_outcome(self) -> bool:
        """Whether this hook has already worked out where the unit stands."""
        return self._last is not None

    def join(self, source: Source) -> int:
        """Make an instance part of every change from now on; return its number."""
        self._sources.append(source)
        return len(self._sources) - 1

    def reconcile(self, event: ops.EventBase | None = None) -> Outcome:
        """Bring the cluster in line with what is desired. A hook does that once for each value."""
        self.notice(event)
        is_periodic = isinstance(event, ops.UpdateStatusEvent)
        return self._settle(Trigger.UPDATE_STATUS if is_periodic else Trigger.CONFIG)

    def must_reconcile(self, event: ops.EventBase) -> bool:
        """Report whether a hook that usually starts no change has to reconcile after all.

        An earlier hook may have waited for charm-refresh, or the latest change may have failed.
        Reconciling tries newer values before it rolls back, and tells the charm.
        """
        self.notice(event)
        if self._peers and self._peers.has_postponed_change:
            return True
        if self._has_failed is None and rollback.UNPROVEN in self._stored.notes:
            self._has_failed = self._has_change_failed()
        return bool(self._has_failed)

    def tend(self) -> Outcome | None:
        """In a hook that starts no change, finish a resize. In `recreate` mode, do nothing."""
        desired = self.desired()
        if isinstance(desired, Desired) and desired.settings.mode == "recreate":
            return None
        return self._settle(Trigger.ANY_HOOK)

    def outcome(self) -> Outcome:
        """Return where the unit stands, writing nothing."""
        return self._settle(Trigger.QUERY)

    def in_force(self) -> Mapping[Slot, Quantity] | None:
        """Return the amounts that this unit's pod has, or None if it cannot be read."""
        self._follow_cluster()
        try:
            return self._current_hook().in_force()
        except Exception as error:
            logger.warning("cannot read this unit's pod: %s", printable(str(error)))
            return None

    def applied(self) -> str:
        """After an Active outcome, return a digest of what is in force; blank if we set nothing."""
        desired = self._last and self._last[0]
        if not isinstance(desired, Desired) or desired.is_empty():
            return ""
        return digest([nest(self.in_force() or {}), desired.overrides])

    def what_if(
        self, sources: Mapping[int, Source] = {}, changes: Mapping[str, object] = {}
    ) -> Verdict:
        """Return the verdict on what is desired, with some instances or options replaced."""
        from .._reconcile.what_if import verdict_on, what_if

        self._follow_cluster()
        desired = self.desired(sources, changes)
        try:
            if isinstance(desired, Refusal):
                raise desired
            return what_if(self._current_hook().app, desired)
        except (Refusal, ClusterError) as error:
            return verdict_on(error, self._charm.app.name)
        except Exception as error:
            logger.exception("the check failed unexpectedly")
            return verdict_on(ClusterError(repr(error)), self._charm.app.name)

    def desired(
        self, sources: Mapping[int, Source] = {}, changes: Mapping[str, object] = {}
    ) -> Desired | Refusal:
        """Return what all the instances ask for, or why that is invalid. It makes no request."""
        try:
            options = with_changes(self.options(), changes)
            instances = [sources.get(n, source)(options) for n, source in enumerate(self._sources)]
            return build(instances, options)
        except Refusal as refusal:
            return refusal
        except ValueError as error:
            if "pydantic_core" in sys.modules:
                from .._spec.spec import as_refusal

                if refusal := as_refusal(error):
                    return refusal
            words = Common.VERBATIM(cause=str(error), way_out="")
            return Refusal(words if str(error) else CharmCode.INVALID_SPEC())
        except Exception as error:  # Such as a KeyError for an option that has been unset.
            logger.exception("the charm's resource callback failed")
            return Refusal(CharmCode.CALLBACK_RAISED(error=repr(error)))

    def options(self) -> Options:
        """Return every option that the charm declares, with None for those that are unset."""
        return {**dict.fromkeys(self._charm.meta.config), **self._charm.config}

    def application(self) -> StatefulSetClient:
        """Return the application as this hook sees it. Unlike the rest, this may raise."""
        self._follow_cluster()
        return self._current_hook().app

    def notice(self, event: ops.EventBase | None) -> None:
        """Forget what an earlier hook saw: under Harness, one charm lives through many."""
        if self._peers and isinstance(event, ops.UpgradeCharmEvent):
            self._peers.note_started_workload()
        # Elsewhere it is the charm's own `emit`, which must not reset the retry budget.
        if isinstance(event, ops.HookEvent) and is_under_harness():
            if self._hook_path not in (None, event.handle.path):
                self._hook = self._last = self._has_failed = None
            self._hook_path = event.handle.path

    def _has_change_failed(self) -> bool:
        self._follow_cluster()
        desired = self.desired()
        settings = desired.settings if isinstance(desired, Desired) else None
        try:
            return rollback.has_failed(self._current_hook(), self.options(), settings)
        except Exception as error:
            if isinstance(error, Forbidden | NoCredentials):  # Asking in every hook would not help.
                self._stored.notes.pop(rollback.UNPROVEN, None)
            logger.warning("cannot look at the last change: %s", printable(str(error)))
            return False

    def _settle(self, trigger: Trigger) -> Outcome:
        self._follow_cluster()
        desired = self.desired()
        key = desired if isinstance(desired, Desired) else str(desired)
        if self._last and self._last[0] == key and self._last[1] >= trigger:
            return self._last[2]
        outcome = self._work_out(desired, trigger)
        if self._version is not connection.cluster.version:  # A test's cluster has rolled out.
            return self._settle(trigger)
        if trigger >= Trigger.UPDATE_STATUS and outcome.state != "active":
            logger.info("resources are %s: %s", outcome.state, outcome.message)
        if self._peers:
            self._peers.note(outcome, could_start_change=trigger >= Trigger.UPDATE_STATUS)
        self._last = (key, trigger, outcome)
        return outcome

    def _work_out(self, desired: Desired | Refusal, trigger: Trigger) -> Outcome:
        try:
            if isinstance(desired, Desired):
                hook = self._current_hook()
                return with_start(hook, desired, reconcile(hook, desired, trigger))
            if trigger > Trigger.QUERY:
                with contextlib.suppress(Exception):
                    leave_nothing_stuck(self._current_hook(), self.options())
            raise desired
        except Refusal as refusal:
            return Outcome("blocked", refusal.reason)
        except ClusterError as error:
            if (
                isinstance(error, NoCredentials)
                and isinstance(desired, Desired)
                and desired.is_empty()
            ):
                return Outcome("active")
            logger.warning("a request to Kubernetes failed: %s", printable(str(error)))
            return after_error(error, self._charm.app.name)
        except Exception as error:  # A reply that nobody foresaw must not take the charm down.
            logger.exception("setting resources failed unexpectedly")
            return waiting(Fault.UNEXPECTED(error=repr(error)))

    def _follow_cluster(self) -> None:
        """Forget what a test's cluster has outdated. What this raises must fail the test."""
        connection.cluster.introduce(self._charm)
        if self._version is not connection.cluster.version:
            self._version = connection.cluster.version
            self._hook = self._last = None

    def _current_hook(self) -> Hook:
        if self._hook is None:
            app = StatefulSetClient(Api(connection.cluster.connect()), self._charm.app.name)
            if self._peers:
                app.may_hold_partition = self._peers.may_hold_partition
            pod_name = self._charm.unit.name.replace("/", "-")
            self._hook = Hook(app, pod_name, self._stored.notes, self._peers)
        return self._hook
