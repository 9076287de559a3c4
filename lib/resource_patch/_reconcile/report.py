"""Say where a unit stands when the template needs no change, and whether its size is hurting it."""

from __future__ import annotations

import contextlib
import logging
from typing import TYPE_CHECKING

from .._desired.model import Desired
from .._errors import ClusterError
from .._kube.objects import Slot, amounts_of, resized_at
from .._kube.units import legible
from .._reasons import Reason
from .._reasons.reconcile import Harm, Rollout
from .._statefulset import health
from .._statefulset.plan import Plan
from . import status
from .hook import Hook
from .status import Outcome

if TYPE_CHECKING:
    from .._kube import types as k8s

logger = logging.getLogger(__name__)


def report(hook: Hook, desired: Desired, plan: Plan) -> Outcome:
    """Return the unit's outcome."""
    live = hook.app.live()
    outcome, pod = status.of_unit(live, plan, hook.pod_name), live.pod(hook.pod_name)
    if pod and outcome.state == "active":
        harm = _oom_loop(hook, desired, plan, pod) or _evictions(hook, desired, plan, pod)
        return Outcome("active", harm or outcome.reason)
    if outcome.reason == Rollout.UNDER_WAY():
        from .slow_rollout import why_slow

        return status.waiting(why_slow(hook.app, live) or Rollout.UNDER_WAY())
    return outcome


def _oom_loop(hook: Hook, desired: Desired, plan: Plan, pod: k8s.Pod) -> Reason | None:
    sized = {slot.container for slot in plan.wanted}
    for container, kills in health.oom_kills(pod).items():
        slot = Slot(container, "limits", "memory")
        limit = amounts_of(pod).get(slot)
        # Kills from before a resize in place say nothing about the present limit.
        if container not in sized or not limit or kills.last <= resized_at(pod):
            continue
        facts = {"container": container, "limit": legible("memory", limit)}
        if health.is_loop(kills.times, kills.last):
            option = desired.options.get(slot, "its memory limit")
            return Harm.OOM_LOOP(
                container=container, times=kills.times, limit=facts["limit"], option=option
            )
        if hook.notes.get(f"oom-{container}") != str(kills.last):
            hook.notes[f"oom-{container}"] = str(kills.last)
            logger.warning("%(container)s has been OOM-killed at memory %(limit)s", facts)
    return None


def _evictions(hook: Hook, desired: Desired, plan: Plan, pod: k8s.Pod) -> Reason | None:
    limits = [slot for slot in plan.wanted if slot[1:] == ("limits", "ephemeral-storage")]
    if not limits:
        return None
    # An eviction takes the unit's disk with it, so only a new pod has to read the Events.
    if "evictions" not in hook.notes:
        hook.notes["evictions"] = ""  # A failed request is not repeated in every hook.
        with contextlib.suppress(ClusterError):
            events = health.read_evictions(hook.app.api, hook.app.namespace, hook.pod_name)
            hook.notes["evictions"] = " ".join(map(str, health.evictions_in(events, pod)))
    times = [float(each) for each in hook.notes["evictions"].split()]
    if not times or not health.is_loop(len(times), times[-1], least=2):
        return None
    slot = min(limits, key=lambda slot: plan.wanted[slot])
    limit, option = (
        legible(slot.resource, plan.wanted[slot]),
        desired.options.get(slot, "that limit"),
    )
    return Harm.EVICTIONS(times=len(times), limit=limit, option=option)
