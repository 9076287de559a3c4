"""Changes and verdicts as `check` and `rescue` both show them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from .._kube.objects import FIELD_MANAGER, Json
from .._kube.units import legible
from .._overrides.paths import Path
from .._preflight.verdict import Answer, Verdict
from .._quantity import Quantity
from .._reasons.admission import Admission
from .._reasons.scheduler import Access
from .._reconcile.snapshot import Snapshot
from .console import Console, Tone
from .health import Unit
from .target import Target
from .template import Edit, label, owner_of, shown, slot_of

TONES: dict[Answer, Tone] = {
    Answer.FITS: "good",
    Answer.DOES_NOT_FIT: "bad",
    Answer.COULD_NOT_TELL: "doubt",
}
_WIDEST_CELL = 24
_MOST_REPLICAS = 4


def owner_name(live: Snapshot, path: Path) -> str:
    """Return a value's owner as an operator knows it."""
    owner = owner_of(live, path)
    return "the charm" if owner == FIELD_MANAGER else owner or "-"


def show_units(console: Console, name: str, units: Sequence[Unit]) -> None:
    """Print a line for each unit that is not running, or is hurt by a limit."""
    for unit in units:
        if unit.state != "running":
            console.say(unit.describe(name), "bad" if unit.is_stranded else "doubt", indent=1)
        for harm in unit.loops:
            way_out = "; raise that limit" if harm.limits else ""
            console.say(f"{name}/{unit.ordinal}: {harm}{way_out}", "bad", indent=1)


def show_fewer_units(console: Console, target: Target, units: Sequence[Unit]) -> None:
    """Print the ways out that leave healthy units alone."""
    kept = sum(not unit.is_stranded for unit in units)
    more = "raise the quota" if any(unit.state == "refused" for unit in units) else "add a node"
    if any(unit.is_stranded for unit in units[:kept]):  # Juju removes the highest units first.
        console.say(f"The other units run at this size. To leave them alone, {more}.")
    else:
        console.say(
            f"The other units run at this size. To leave them alone, {more}, or scale back:"
        )
        console.command(target.model.juju("scale-application", target.app.name, str(kept)))


def show_edits(console: Console, live: Snapshot, edits: Sequence[Edit]) -> None:
    """Print a table of the changes; one that is too wide for it gets lines of its own."""
    rows: list[list[str]] = []
    wide: list[list[str]] = []
    for path, *values in edits:
        slot = slot_of(path)
        cells = [legible(slot.resource, Quantity(v)) if slot and v else shown(v) for v in values]
        row = [label(path), *cells, "-" if values[0] is None else owner_name(live, path)]
        (wide if max(map(len, cells)) > _WIDEST_CELL else rows).append(row)
    if rows:
        console.table([["Value", "Now", "New", "Owner"], *rows], indent=1)
    for name, before, after, owner in wide:
        console.say(name if owner == "-" else f"{name} (owner: {owner})", indent=1)
        console.say(f"now: {before}", indent=2)
        console.say(f"new: {after}", indent=2)


def edits_as_dicts(live: Snapshot, edits: Sequence[Edit]) -> list[Json]:
    """Return the changes as JSON values."""
    return [
        {
            "value": label(path),
            "before": before,
            "after": after,
            "owner": None if before is None else owner_of(live, path),
        }
        for path, before, after in edits
    ]


def for_operator(verdict: Verdict) -> Verdict:
    """Return a verdict without the ways out that are only a charm's."""
    reason = verdict.reason
    if reason and isinstance(reason.code, Access):
        return dataclasses.replace(verdict, message=f"{reason}; use credentials that may")
    if reason and reason.code is Admission.REFUSED:
        return dataclasses.replace(verdict, message=str(reason))
    return verdict


def show_verdict(console: Console, verdict: Verdict, preface: str = "") -> None:
    """Print the whole verdict, but of many replicas only the last, which decides it."""
    if len(verdict.replicas) > _MOST_REPLICAS:
        verdict = dataclasses.replace(verdict, replicas=verdict.replicas[-1:], placement=())
    headline, *lines = verdict.report().split("\n")
    headline = preface + headline
    console.say(headline[0].upper() + headline[1:], "" if preface else TONES[verdict.answer])
    for line in lines:
        console.say(line, indent=(len(line) - len(line.lstrip())) // 2)
