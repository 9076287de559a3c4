"""`status`: each container's amounts, their owners and the room to grow; and each unit's state."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

from .._errors import ClusterError, Refusal
from .._kube.objects import (
    SIDES,
    Json,
    Slot,
    amounts_in_force,
    amounts_of,
    ordinal_of,
    with_default_requests,
)
from .._kube.resources import needs_equal_limit
from .._kube.units import count, for_people, legible
from .._preflight.check_rollout import largest_fits
from .._quantity import Quantity
from .._reconcile.checks import change_of
from .._reconcile.status import partition_cause
from .._statefulset.client import StatefulSetClient
from .._statefulset.snapshot import Snapshot
from .console import Console
from .failure import Exit, explain
from .health import Unit, examine
from .report import owner_name, show_units
from .target import Target
from .template import owner_of, path_of

Amounts = Mapping[Slot, Quantity]


def run(target: Target, console: Console) -> Exit:
    """Show the application; the exit code says whether a unit is stranded."""
    app, arguments = target.app, target.arguments
    with console.working("watching the pods"):
        units = examine(app)
    live = app.live()
    notes = _notes(live)
    console.result.update(units=[unit.as_dict(app.name) for unit in units], notes=notes)
    console.say(str(target), "bold")
    _show_units(console, app.name, units)
    for note in notes:
        console.say(note, "doubt")

    in_force = {ordinal_of(pod): amounts_in_force(pod) for pod in live.placed_pods}
    slots = _slots(live, in_force.values())
    largest: Mapping[Slot, Quantity | None] = {}
    try:
        with console.working("measuring the room to grow"):
            largest = _largest(app, live, slots, arguments.timeout)
        unknown = "" if any(largest.values()) else "no amount is sure to fit; `check` says why"
    except ClusterError as error:
        unknown = str(explain(error))
    if unknown and units and live.workloads:
        notes.append(f"The room to grow is unknown: {unknown}.")
        console.say(notes[-1], "doubt")
    console.result["containers"] = _as_dict(app.name, live, slots, in_force, largest)
    for container, own in itertools.groupby(slots, lambda slot: slot.container):
        console.say()
        console.table(_rows(app.name, live, container, list(own), in_force, largest))

    if not any(unit.is_stranded for unit in units):
        return Exit.FINE
    console.say()
    console.say("To bring it back:")
    console.command(target.command("rescue"))
    return Exit.NO


def _show_units(console: Console, name: str, units: Sequence[Unit]) -> None:
    running = sum(unit.state == "running" for unit in units)
    console.say(f"{running} of {len(units)} units running", "good" if running == len(units) else "")
    show_units(console, name, units)


def _notes(live: Snapshot) -> list[str]:
    notes: list[str] = []
    try:
        if live.record.resize or live.we_hold_partition:
            notes.append("A resize in place has not finished; `rescue` finishes or releases it.")
    except Refusal as refusal:
        notes.append(f"The {explain(refusal)}.")
    if live.partition_holder:
        notes.append(f"The rollout is {partition_cause(live)}.")
    return notes


def _slots(live: Snapshot, in_force: Iterable[Amounts]) -> list[Slot]:
    """Return the rows: every amount that is set anywhere, and the requests that could be."""
    names = [container["name"] for container in live.template["spec"]["containers"]]
    slots = {Slot(name, "requests", each) for name in live.workloads for each in ("cpu", "memory")}
    written = amounts_of(live.template)
    for slot in itertools.chain(written, *in_force):
        # Such a request only repeats its limit.
        is_copy = needs_equal_limit(slot.resource) and slot.side == "requests"
        if slot.container in names and (slot in written or not is_copy):
            slots.add(slot)
    return sorted(slots, key=lambda s: (names.index(s.container), s.resource, SIDES.index(s.side)))


def _largest(
    app: StatefulSetClient, live: Snapshot, slots: Sequence[Slot], budget: float
) -> dict[Slot, Quantity | None]:
    growable = [slot for slot in slots if slot.container in live.workloads]
    largest = largest_fits(app.api, change_of(live, live.template, {}), growable, budget=budget)
    # A lower limit would take its request down too, but it is the request that is too large.
    for slot, amount in amounts_of(live.template).items():
        if slot.side == "requests" and (largest.get(slot) or amount) < amount:
            largest[slot._replace(side="limits")] = None
    return largest


def _rows(
    name: str,
    live: Snapshot,
    container: str,
    slots: Sequence[Slot],
    in_force: Mapping[int, Amounts],
    largest: Mapping[Slot, Quantity | None],
) -> list[list[str]]:
    columns: dict[tuple[str, ...], list[int]] = {}
    for ordinal, amounts in in_force.items():
        columns.setdefault(tuple(_cell(slot, amounts) for slot in slots), []).append(ordinal)
    heads = [f"{name}/{ranges(ordinals)}" for ordinals in columns.values()]
    rows = [[f"Container {container}", "Template", *heads, "Owner", "Room to grow"]]
    written = amounts_of(live.template)
    for index, slot in enumerate(slots):
        rows.append(
            [
                f"{slot.resource} {slot.side[:-1]}",
                _cell(slot, written),
                *(column[index] for column in columns),
                owner_name(live, path_of(slot)),
                _room(slot, written, largest.get(slot)),
            ]
        )
    return rows


def _cell(slot: Slot, amounts: Amounts) -> str:
    return legible(slot.resource, amounts[slot]) if slot in amounts else "-"


def _room(slot: Slot, written: Amounts, largest: Quantity | None) -> str:
    if largest is None:
        return "-"
    present = with_default_requests(written).get(slot)
    most = count(slot.resource, largest)
    now = count(slot.resource, present) if present else 0
    if most > now:
        return f"up to {for_people(slot.resource, most)}"
    return "none" if most == now else f"too large; {for_people(slot.resource, most)} would fit"


def ranges(ordinals: Sequence[int]) -> str:
    """Return rising numbers in short, as in `0-2,5`."""
    runs = itertools.groupby(enumerate(ordinals), lambda pair: pair[1] - pair[0])
    spans = ([ordinal for _, ordinal in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _as_dict(
    name: str,
    live: Snapshot,
    slots: Sequence[Slot],
    in_force: Mapping[int, Amounts],
    largest: Mapping[Slot, Quantity | None],
) -> Json:
    def text(amount: Quantity | None) -> str | None:
        return None if amount is None else str(amount)

    written = amounts_of(live.template)
    containers: Json = {each["name"]: {} for each in live.template["spec"]["containers"]}
    for slot in slots:
        containers[slot.container].setdefault(slot.side, {})[slot.resource] = {
            "template": text(written.get(slot)),
            "in_force": {f"{name}/{n}": text(has.get(slot)) for n, has in in_force.items()},
            "owner": owner_of(live, path_of(slot)),
            "largest": text(largest.get(slot)),
        }
    return containers
