"""Say where a unit stands when the template needs no change, and whether its size is hurting it."""

from __future__ import annotations

import contextlib
import logging
from typing import TYPE_CHECKING

from .._errors import ClusterError
from .._kube.amounts import amounts_of
from .._kube.objects import Slot
from .._kube.units import legible
from .._reasons import Reason
from .._reasons.reconcile import Harm, Rollout
from .._spec.model import Desired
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
    for container, kills in health.kills_at_present_size(pod).items():
        slot = Slot(container, "limits", "memory")
        limit = amounts_of(pod).get(slot)
        if container not in sized or not limit:
            continue
        size, option = legible("memory", limit), desired.options.get(slot, "its memory limit")
        if kills.is_loop:
            return Harm.OOM_LOOP(container=container, times=kills.times, limit=size, option=option)
        if hook.notes.get(f"oom-{container}") != str(kills.last):
            hook.notes[f"oom-{container}"] = str(kills.last)
            logger.warning("%s has been OOM-killed at memory %s", container, size)
    return None


def _evictions(hook: Hook, desired: Desired, plan: Plan, pod: k8s.Pod) -> Reason | None:
    limits = [slot for slot in plan.wanted if slot[1:] == ("limits", "ephemeral-storage")]
    if not limits:
        return None
    # Only a new pod has to read the Events. The notes outlive a pod if Juju stores them.
    if hook.notes.get("evictions-before") != (uid := pod["metadata"]["uid"]):
        # A failed request is not repeated in every hook.
        hook.notes.update({"evictions-before": uid, "evictions": ""})
        with contextlib.suppress(ClusterError):
            events = health.read_evictions(hook.app.api, hook.app.namespace, hook.pod_name)
            hook.notes["evictions"] = " ".join(map(str, health.evictions_in(events, pod)))
    times = [float(each) for each in hook.notes["evictions"].split()]
    if not health.is_eviction_loop(times):
        return None
    slot = min(limits, key=lambda slot: plan.wanted[slot])
    limit = legible(slot.resource, plan.wanted[slot])
    option = desired.options.get(slot, "that limit")
    return Harm.EVICTIONS(times=len(times), limit=limit, option=option)
