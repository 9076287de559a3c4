"""Could a new node help with a change that the pre-flight refuses? This writes nothing."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from ..._kube.amounts import amounts_of, with_default_requests
from ..._kube.client import Api
from ..._kube.objects import CHARM, name_of
from ..._kube.pod_totals import pod_total
from ..._kube.units import legible
from ..._preflight.change import Change
from ..._preflight.in_need_of_room import InNeed, in_need_of_room
from ..._preflight.verdict import Answer, Verdict
from ..._reasons import Common, Reason
from ..._reasons.scale_up import ScaleUp
from ..._spec.model import Desired
from ..._spec.settings import with_annotations
from ..._statefulset.snapshot import Snapshot
from . import autoscalers
from .placement import is_pinned_by_template, is_pinned_by_volume
from .record import request_for


class Prospect(NamedTuple):
    """The placeholders that would get us the nodes, and who might add those."""

    units: list[InNeed]
    autoscalers: list[str]


def assess(api: Api, change: Change, verdict: Verdict, budget: float) -> Prospect | Reason | None:
    """Return what to ask for, or why no node can come; None if there is nobody to ask."""
    found = autoscalers.find(api)
    if found is None:
        return None
    size = size_of(change, verdict)
    if not found.pools and found.are_groups_full:
        return advised(ScaleUp.AT_MAXIMUM(size=size), verdict)
    units = in_need_of_room(api, change, budget=budget)
    able: list[str] = []
    for unit in (unit for unit in units if unit.lacks_room):
        requests = pod_total(unit.pod.manifest)
        if is_pinned_by_volume(unit):
            reason = ScaleUp.VOLUME_PINS(size=size, pod=unit.pod.name)
        elif is_pinned_by_template(unit):
            reason = ScaleUp.TEMPLATE_PINS(size=size, pod=unit.pod.name)
        elif able := found.able_to_add(requests):
            continue
        else:
            resource = autoscalers.exhausted_limit(found.pools[0], requests)
            reason = ScaleUp.POOL_LIMIT(size=size, pool=name_of(found.pools[0]), resource=resource)
        return advised(reason, verdict)
    return Prospect(units, able) if able else None


def with_prospect(
    api: Api, live: Snapshot, desired: Desired, change: Change, verdict: Verdict
) -> Verdict:
    """Return a what-if's verdict, with what a hook would expect of the autoscaler."""
    if not with_annotations(desired.settings, live.annotations).scale_up_timeout:
        return verdict
    request = request_for(live, desired)
    if request and request.is_recent_failure:
        found = request.failure and advised(request.failure, verdict)
    elif request and not (request.ended or request.is_overdue):
        # The node that is on its way may be the one that takes its group to the maximum.
        found = Prospect([], request.autoscalers)
    else:
        found = assess(api, change, verdict, desired.settings.preflight_timeout)
    if found is None:
        return verdict
    answer = verdict.answer
    if isinstance(found, Prospect):  # No autoscaler says how large a node it could add.
        answer, found = Answer.COULD_NOT_TELL, ScaleUp.POSSIBLE(size=size_of(change, verdict))
    return dataclasses.replace(verdict, answer=answer, message=found.line(), reason=found)


def size_of(change: Change, verdict: Verdict) -> str:
    """Name the requests for which no node has room, or else the pod."""
    old, new = (
        with_default_requests(amounts_of(each)) for each in (change.live_template, change.template)
    )
    sizes = {
        f"{slot.resource} {legible(slot.resource, amount)}": slot.resource
        for slot, amount in sorted(new.items())
        if slot.side == "requests" and slot.container != CHARM and amount != old.get(slot)
    }
    lacking = [text for text in sizes if sizes[text] in verdict.findings[0].resources]
    return " and ".join((lacking or list(sizes))[:2]) or f"pod {verdict.stranded}"


def advised(reason: Reason, verdict: Verdict) -> Reason:
    """Give a reason the way out that the pre-flight has found, unless it has its own."""
    way_out = reason.way_out or (verdict.reason.way_out if verdict.reason else "")
    return reason.advising(Common.VERBATIM(cause=way_out, way_out=""))
