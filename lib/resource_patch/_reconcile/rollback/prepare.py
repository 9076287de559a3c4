"""Work out the way back, before a change is written."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Generator, Iterator, Mapping
from typing import TYPE_CHECKING, cast

from ..._kube.amounts import amounts_of, with_default_requests
from ..._kube.objects import Json, Slot, container_statuses, name_of, named, revision_of, runs_hooks
from ..._kube.units import count
from ..._quantity import Quantity
from ..._spec.model import Desired, Settings
from ..._spec.settings import with_annotations
from ..._statefulset import health
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.plan import Plan, owned_template
from ..._statefulset.snapshot import Snapshot
from ..._text import digest
from . import KILL_WINDOW, digest_of_values, job, kills
from .record import KEY, Amount, Change, has_rolled_out, read_change
from .rule import NewPods

if TYPE_CHECKING:
    from ..._kube import types as k8s


@contextlib.contextmanager
def guarded(
    app: StatefulSetClient, live: Snapshot, desired: Desired, plan: Plan, *, in_place: bool
) -> Generator[Json]:
    """Start a change's guard, and give what the block must store as it writes the change."""
    if not plan.changed:  # Only a pod that has drifted from the template is being corrected.
        yield {}
        return
    after = seconds_allowed(with_annotations(desired.settings, live.annotations))
    earlier = read_change(live.statefulset)
    change = None if after is None else _record(live, desired, plan, after, in_place)
    if change and not in_place:  # In place, container `charm` keeps running.
        job.start(app, live, change)
    yield {KEY: change and change.as_json()}
    # The pre-flight has counted on the earlier guard's slot. That guard goes only now, so that a
    # killed hook leaves no change without one.
    if earlier and not earlier.in_place and not (change and change.id == earlier.id):
        job.stop(app, earlier)


def _record(
    live: Snapshot, desired: Desired, plan: Plan, after: float, in_place: bool
) -> Change | None:
    """Return the record of a change, or None if it only returns to values that have run."""
    statefulset, status = live.statefulset, live.statefulset["status"]
    pods = {name_of(pod) for pod in live.placed_pods if runs_hooks(pod)}
    earlier = _unproven_change(live)
    if earlier:
        previous, overrides, failing = earlier.previous, earlier.overrides, earlier.failing
        pods.update(earlier.pods)
    else:
        previous, overrides = owned_template(live, live.our_amounts), live.record.overrides
        failing = sorted({name for pod in live.pods for name in kills.being_killed(pod)})
    # We own all of `nodeSelector` or none of it, so leaving it out would remove Juju's keys.
    selector = live.template["spec"].get("nodeSelector")
    if selector and "nodeSelector" in plan.owned.get("spec", ()):
        previous = {**previous, "spec": {"nodeSelector": selector, **previous.get("spec", {})}}

    amounts = list(_amounts(amounts_before(live, previous), plan.after, desired.options))
    has_fields = plan.other_change or (earlier and earlier.fields)
    fields = sorted(_fields(previous, plan.owned)) if has_fields else []
    if not (amounts or fields):
        return None
    values, metadata = digest_of_values(desired), statefulset["metadata"]
    revisions = {status.get("currentRevision", ""), status.get("updateRevision", "")}
    revisions.update(map(revision_of, live.pods))
    return Change(
        id=digest([metadata["uid"], metadata.get("generation"), values, after]),
        values=values,
        since=round(time.time(), 3),
        after=after,
        in_place=in_place and (earlier is None or earlier.in_place),
        pods=sorted(pods),
        revisions=sorted(revisions - {""}),
        amounts=amounts,
        fields=fields,
        failing=failing,
        restarts=dict(_ends_so_far(live)) if in_place else {},
        previous=previous,
        overrides=overrides,
    )


def seconds_allowed(settings: Settings) -> float | None:
    """Return how long a new pod may fail to come up, or None if rollback is switched off."""
    return None if settings.preflight == "off" else settings.rollback_after


def our_amounts(owned: Json) -> dict[Slot, Quantity]:
    """Return the amounts in our share of a template."""
    spec: Json = {"containers": [], **owned.get("spec", {})}
    return amounts_of(cast("k8s.PodTemplate", {"spec": spec}))


def amounts_before(live: Snapshot, previous: Json) -> dict[Slot, Quantity]:
    """Return all of the amounts that the template would have with this share of ours."""
    theirs = {s: a for s, a in amounts_of(live.template).items() if s not in live.our_amounts}
    return {**theirs, **our_amounts(previous)}


def _is_under_way(live: Snapshot, change: Change) -> bool:
    have_started = NewPods(change, live.statefulset, live.pods).have_started()
    return not (change.failure or have_started or has_rolled_out(change, live.statefulset))


def _unproven_change(live: Snapshot) -> Change | None:
    """Return the change before this one, if the application has not run properly with it."""
    change = read_change(live.statefulset)
    if change is None or change.failure:
        return None
    has_hurt = time.time() < change.since + KILL_WINDOW and kills.has_hurt(live, change)
    return change if has_hurt or live.record.resize or _is_under_way(live, change) else None


def _ends_so_far(live: Snapshot) -> Iterator[tuple[str, int]]:
    """Count the restart that the resize itself may bring with the earlier ones."""
    for pod in live.pods:
        for status in container_statuses(pod):
            container = named(pod["spec"]["containers"], status["name"])
            policies = container.get("resizePolicy", ()) if container else ()
            will_restart = any(each["restartPolicy"] == "RestartContainer" for each in policies)
            if ends := health.ends(status) + will_restart:
                yield kills.key(pod, status["name"]), ends


def _amounts(
    before: Mapping[Slot, Quantity], after: Mapping[Slot, Quantity], options: Mapping[Slot, str]
) -> Iterator[Amount]:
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
        yield Amount(*slot, str(new.get(slot, "")), is_raised, option)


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
