"""End a resize in place that no hook has finished."""

from __future__ import annotations

from ..._reconcile.in_place import steps
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.plan import owned_template
from ..._statefulset.snapshot import Snapshot
from ..template import Edit, path_of, readable_record


def is_half_done(live: Snapshot) -> bool:
    """Report whether we have a resize on record, or hold the partition."""
    record = readable_record(live)
    return live.we_hold_partition or bool(record and record.resize)


def edits_of(live: Snapshot) -> list[Edit]:
    """Return the change that the recorded resize is making."""
    resize = live.record.resize
    if resize is None or resize.undo is None:
        return []
    before, after = resize.undo.template, resize.goal.template
    return [
        Edit(path_of(slot), str(before[slot]) if slot in before else None, str(amount))
        for slot, amount in sorted(after.items())
        if before.get(slot) != amount
    ]


def finish_or_release(app: StatefulSetClient) -> str:
    """Finish the resize, or else put the pods back and release it; return what stopped it."""
    stall = steps.drive(app)
    live = app.live()
    resize = live.record.resize
    if stall and resize and resize.undo:
        steps.put_back(app, live, stall)
        steps.drive(app)
    app.forget()
    live = app.live()
    if is_half_done(live):
        app.write(live, owned_template(live, live.our_amounts), live.record._replace(resize=None))
    return str(stall.reason) if stall else ""
