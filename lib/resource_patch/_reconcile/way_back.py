"""Work out the way back, before a change is written."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from .._guard import diagnose
from .._guard.blame import NewPods
from .._guard.record import ChangedAmount, RecordedChange
from .._kube import objects
from .._kube.amounts import with_default_requests
from .._kube.objects import Json, Slot
from .._kube.units import count
from .._quantity import Quantity
from .._spec.model import Desired
from .._spec.settings import with_annotations
from .._text import digest
from . import rollback
from .plan import Plan, amounts_with, owned_template
from .snapshot import Snapshot


def record(
    live: Snapshot, desired: Desired, plan: Plan, *, in_place: bool
) -> RecordedChange | None:
    """Return the record of a change; None if rollback is off, or the values are ones that ran."""
    if not plan.changed:  # Only a pod that has drifted from the template is being corrected.
        return None
    after = rollback.seconds_allowed(with_annotations(desired.settings, live.annotations))
    if after is None:
        return None
    statefulset, status = live.statefulset, live.statefulset["status"]
    pods = {objects.name_of(pod) for pod in live.placed_pods if objects.runs_hooks(pod)}
    earlier = _unproven_change(live)
    if earlier:
        previous, overrides, failing = earlier.previous, earlier.overrides, earlier.failing
        pods.update(earlier.pods)
    else:
        previous, overrides = owned_template(live, live.our_amounts), live.record.overrides
        failing = sorted(set(_being_killed(live)))
    # We own all of `nodeSelector` or none of it, so leaving it out would remove Juju's keys.
    selector = live.template["spec"].get("nodeSelector")
    if selector and "nodeSelector" in plan.owned.get("spec", ()):
        previous = {**previous, "spec": {"nodeSelector": selector, **previous.get("spec", {})}}

    amounts = list(_amounts(amounts_with(live, previous), plan.after, desired.options))
    has_fields = plan.other_change or (earlier and earlier.fields)
    fields = sorted(_fields(previous, plan.owned)) if has_fields else []
    if not (amounts or fields):
        return None
    values, metadata = rollback.digest_of_values(desired), statefulset["metadata"]
    revisions = {status.get("currentRevision", ""), status.get("updateRevision", "")}
    revisions.update(map(objects.revision_of, live.pods))
    return RecordedChange(
        id=digest([metadata["uid"], metadata.get("generation"), values, after]),
        values=values,
        since=round(live.now, 3),
        after=after,
        in_place=in_place and (earlier is None or earlier.in_place),
        pods=sorted(pods),
        revisions=sorted(revisions - {""}),
        amounts=amounts,
        fields=fields,
        failing=failing,
        restarts=dict(_exits_so_far(live)) if in_place else {},
        previous=previous,
        overrides=overrides,
    )


def _unproven_change(live: Snapshot) -> RecordedChange | None:
    """Return the change before this one, if the application has not run properly with it."""
    change = live.change
    if change is None or change.failure:
        return None
    is_recent = live.now < change.since + rollback.KILL_WINDOW
    has_hurt = is_recent and any(rollback.kills_at_lowered_limits(live, change))
    have_started = NewPods(change, live.statefulset, live.pods, live.now).have_started()
    is_under_way = not (have_started or change.has_rolled_out(live.statefulset))
    return change if has_hurt or is_under_way or live.record.resize else None


def _being_killed(live: Snapshot) -> Iterator[str]:
    for pod in live.pods:
        yield from diagnose.oom_kills(pod, after=live.now - rollback.KILL_WINDOW)


def _exits_so_far(live: Snapshot) -> Iterator[tuple[str, int]]:
    """Count the restart that the resize itself may bring with the earlier ones."""
    for pod in live.pods:
        for status in objects.container_statuses(pod):
            container = objects.named(pod["spec"]["containers"], status["name"])
            policies = container.get("resizePolicy", ()) if container else ()
            will_restart = any(each["restartPolicy"] == "RestartContainer" for each in policies)
            if exits := diagnose.exits(status) + will_restart:
                yield rollback.restart_key(pod, status["name"]), exits


def _amounts(
    before: Mapping[Slot, Quantity], after: Mapping[Slot, Quantity], options: Mapping[Slot, str]
) -> Iterator[ChangedAmount]:
    old, new = with_default_requests(before), with_default_requests(after)

    def size(amounts: Mapping[Slot, Quantity], slot: Slot) -> float:
        amount = count(slot.resource, amounts[slot]) if slot in amounts else 0
        return amount or (math.inf if slot.side == "limits" else 0)

    for slot in sorted(old.keys() | new.keys()):
        if size(old, slot) == size(new, slot):
            continue
        is_raised = size(new, slot) > size(old, slot)
        if slot.side == "requests":
            # The scheduler sees only the pod's total. A LimitRange may fill in a missing request.
            totals = [sum(size(a, s) for s in a if s[1:] == slot[1:]) for a in (old, new)]
            is_raised = slot not in new or (is_raised and totals[1] > totals[0])
        is_from_limit = slot in new and slot not in after
        option = options.get(slot._replace(side="limits") if is_from_limit else slot, "")
        yield ChangedAmount(*slot, str(new.get(slot, "")), is_raised, option)


def _fields(before: Json, after: Json) -> set[str]:
    """Name the fields of the pod and of its containers that differ, amounts aside."""

    def by_place(owned: Json) -> dict[tuple[str, str], object]:
        spec = owned.get("spec", {})
        places = {"": {**owned.get("metadata", {}), **spec}}
        places |= {c["name"]: {**c, **c.get("resources", {})} for c in spec.get("containers", ())}
        skipped = ("containers", "name", "resources", "requests", "limits", "resizePolicy")
        return {
            (place, field): value
            for place, fields in places.items()
            for field, value in fields.items()
            if field not in skipped
        }

    old, new = by_place(before), by_place(after)
    return {key[1] for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
