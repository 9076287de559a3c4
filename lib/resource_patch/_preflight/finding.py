"""What one check has against a change, and the verdict that the findings add up to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .._errors import Forbidden
from .._kube.objects import Side, Slot
from .._kube.units import for_people, from_count, is_bytes
from .._reasons import Reason
from .._reasons.scheduler import Access, AccessAdvice
from .._text import STATUS_WIDTH, clip, status_line
from .amounts import Amounts, asked
from .change import Change
from .verdict import Answer, Largest, Verdict


class Finding(NamedTuple):
    """A reason to refuse a change or to rule out a node or, with `doubt`, why we cannot tell."""

    reason: Reason
    doubt: bool = False
    resources: tuple[str, ...] = ()
    """Those of which a smaller amount might do."""
    side: Side = "requests"
    predicate: Reason | str = ""
    """The cause again, to follow the amounts that are too large: "fits no node"."""
    lack: int = 0
    """By how much the first resource is too large, if known: where the search looks first."""
    fatal: bool = False
    """Whether it ends the pod's scheduling on every node, as a kubelet's rejection does."""
    distance: int = 0
    """How far off the node is, among those that the same plugin rejects; smaller is nearer."""

    @classmethod
    def denied(cls, error: Forbidden) -> Finding:
        """Return the doubt that a lack of permission leaves."""
        if denied := re.search(r'cannot (\w+) resource "([^"]+)"', str(error)):
            return cls(Access.MAY_NOT(verb=denied[1], resource=denied[2]), doubt=True)
        return cls(Access.DENIED(error=error), doubt=True)

    @property
    def cause(self) -> str:
        """The reason's cause, in words."""
        return str(self.reason)

    @property
    def way_out(self) -> str:
        """The reason's way out, in words."""
        return self.reason.way_out


def conclude(
    change: Change, findings: Sequence[Finding], lower: Amounts, *, exact: bool = True
) -> Verdict:
    """Lead with the first refusal, or else the first doubt. `lower` are amounts that would do."""
    if not findings:
        return Verdict(Answer.FITS)
    lead = min(findings, key=lambda finding: finding.doubt)
    if isinstance(lead.reason.code, Access):
        trust = AccessAdvice.TRUST(app=change.statefulset["metadata"]["name"])
        lead = lead._replace(reason=lead.reason.advising(trust))
    details = tuple(dict.fromkeys(finding.cause for finding in findings))
    if lead.doubt:
        return Verdict(Answer.COULD_NOT_TELL, status_line(lead.cause, lead.way_out), details)
    largest = tuple(
        Largest(*slot, from_count(slot.resource, amount), change.options.get(slot), exact)
        for slot, amount in lower.items()
    )
    message = (
        _advise(change, lead, lower, exact) if lower else status_line(lead.cause, lead.way_out)
    )
    return Verdict(Answer.DOES_NOT_FIT, message, details, largest=largest)


def _advise(change: Change, lead: Finding, lower: Amounts, exact: bool) -> str:
    # An option that sizes several containers is shown once.
    first = {(name_for(change, slot), *slot[1:]): slot for slot in reversed(list(lower))}
    lower = {slot: amount for slot, amount in lower.items() if slot in first.values()}
    shown = dict.fromkeys((slot.container, slot.resource, amount) for slot, amount in lower.items())
    if len(shown) > 1:
        return _advise_several(change, lead, lower, exact)
    value = for_people(*next(iter(shown))[1:])
    bound = f" ({value} would fit)" if exact else f" (at most {value})"
    way_out = "lower " + " and ".join(dict.fromkeys(name_for(change, slot) for slot in lower))
    way_out = clip(way_out, 50)
    cause = lead.cause
    if lead.predicate:
        slots = [slot for slot in lower if slot.side == lead.side] or lower
        subject = " with ".join(_as_asked(change, slot, lead.side) for slot in slots)
        cause = f"{subject} {lead.predicate}"
    room = max(STATUS_WIDTH - len(bound) - len(way_out) - 2, 20)
    return status_line(clip(cause, room) + bound, way_out)


def _advise_several(change: Change, lead: Finding, lower: Amounts, exact: bool) -> str:
    """Put each value beside its option, and shorten the cause to make room."""
    to = "to" if exact else "to at most"
    way_out = "lower " + " and ".join(
        f"{name_for(change, slot)} {to} {for_people(slot.resource, amount)}"
        for slot, amount in lower.items()
    )
    brief = f"the pod {lead.predicate}" if lead.predicate else lead.cause
    causes = (lead.cause, brief, brief.partition(",")[0])
    for cause in causes:
        if len(f"{cause}; {way_out}") <= STATUS_WIDTH:
            return status_line(cause, way_out)
    return status_line(causes[-1], f"lower {len(lower)} amounts, as juju debug-log shows")


def name_for(change: Change, slot: Slot) -> str:
    """Return what the operator has to change: an option, if the amount has one."""
    return change.options.get(slot) or f"the {slot}"


def _as_asked(change: Change, slot: Slot, side: Side) -> str:
    kind = " limit" if side == "limits" else ""
    amount = asked(change.template, slot)
    text = str(from_count(slot.resource, amount))
    # Kubernetes keeps 5.93Gi as 6367289017, which the operator would not recognise.
    if is_bytes(slot.resource) and len(text) > 7:
        text = for_people(slot.resource, amount)
    return f"{slot.resource}{kind} {text}"
