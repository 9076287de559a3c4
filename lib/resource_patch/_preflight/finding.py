"""What one check has against a change, and the verdict that the findings add up to."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._errors import Forbidden
from .._kube.objects import Side, Slot, name_of
from .._kube.units import for_people, from_count, legible
from .._reasons import Reason
from .._reasons.admission import AmountAdvice, AmountPhrase, TooLarge
from .._reasons.scheduler import Access, AccessAdvice
from .._text import STATUS_WIDTH
from .change import Change, asked
from .verdict import Answer, Largest, Verdict

Amounts = Mapping[Slot, int]
"""In the scheduler's units."""


class Finding(NamedTuple):
    """A reason to refuse a change or to rule out a node or, with `doubt`, why we cannot tell."""

    reason: Reason
    doubt: bool = False
    resources: tuple[str, ...] = ()
    """Those of which a smaller amount might do."""
    side: Side = "requests"
    predicate: Reason | None = None
    """The cause again, to follow the amounts that are too large: "fits no node"."""
    detail: Reason | None = None
    """What follows the predicate if the status has room: "100m short"."""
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


def conclude(
    change: Change, findings: Sequence[Finding], lower: Amounts, *, exact: bool = True
) -> Verdict:
    """Lead with the first refusal, or else the first doubt. `lower` are amounts that would do."""
    if not findings:
        return Verdict(Answer.FITS)
    ordered = tuple(sorted(findings, key=lambda finding: finding.doubt))
    lead = ordered[0]
    reason = _advise(change, lead, lower, exact) if lower else lead.reason
    if isinstance(reason.code, Access):
        reason = reason.advising(AccessAdvice.TRUST(app=name_of(change.statefulset)))
    answer = Answer.COULD_NOT_TELL if lead.doubt else Answer.DOES_NOT_FIT
    details = tuple(dict.fromkeys(str(finding.reason) for finding in findings))
    largest = tuple(
        Largest(*slot, from_count(slot.resource, amount), change.options.get(slot), exact)
        for slot, amount in lower.items()
    )
    return dataclasses.replace(
        Verdict.of(answer, reason, details), largest=largest, findings=ordered
    )


def option_for(change: Change, slot: Slot) -> str | Reason:
    """Return what the operator has to change: an option, if the amount has one."""
    return change.options.get(slot) or AmountPhrase.THE(noun=slot)


def _advise(change: Change, lead: Finding, lower: Amounts, exact: bool) -> Reason:
    # An option that sizes several containers is shown once.
    first = {(option_for(change, slot), *slot[1:]): slot for slot in reversed(list(lower))}
    lower = {slot: amount for slot, amount in lower.items() if slot in first.values()}
    shown = {(slot.container, slot.resource, amount) for slot, amount in lower.items()}
    if len(shown) > 1:
        return _advise_several(change, lead, lower, exact)
    cause = lead.reason
    if predicates := _predicates(lead):
        slots = [slot for slot in lower if slot.side == lead.side] or lower
        subject = _join(
            AmountPhrase.WITH, (_as_asked(change, slot, lead.side, lower[slot]) for slot in slots)
        )
        cause = AmountPhrase.CLAUSE(subject=subject, predicate=predicates[0])
    options = _join(AmountPhrase.AND, dict.fromkeys(option_for(change, slot) for slot in lower))
    code = TooLarge.WOULD_FIT if exact else TooLarge.AT_MOST
    reason = code(cause=cause, amount=for_people(*shown.pop()[1:]))
    return reason.advising(AmountAdvice.LOWER(option=options))


def _advise_several(change: Change, lead: Finding, lower: Amounts, exact: bool) -> Reason:
    """Put each value beside its option, with the longest wording of the cause that leaves room."""
    to = AmountPhrase.TO if exact else AmountPhrase.TO_AT_MOST
    steps = (
        to(option=option_for(change, slot), amount=for_people(slot.resource, amount))
        for slot, amount in lower.items()
    )
    advice = AmountAdvice.LOWER(option=_join(AmountPhrase.AND, steps))
    causes = [lead.reason, *(TooLarge.POD(predicate=each) for each in _predicates(lead))]
    for cause in causes:
        if len(f"{cause}; {advice}") <= STATUS_WIDTH:
            return cause.advising(advice)
    return causes[-1].advising(AmountAdvice.LOWER_SEVERAL(count=len(lower)))


def _predicates(finding: Finding) -> list[Reason]:
    """Return a finding's predicate with its detail, and then without."""
    predicate, detail = finding.predicate, finding.detail
    detailed = detail and AmountPhrase.DETAILED(predicate=predicate, detail=detail)
    return list(filter(None, (detailed, predicate)))


def _join(code: AmountPhrase, parts: Iterable[Any]) -> object:
    return functools.reduce(lambda first, second: code(first=first, second=second), parts)


def _as_asked(change: Change, slot: Slot, side: Side, fits: int) -> Reason:
    amount = from_count(slot.resource, asked(change.template, slot))
    code = AmountPhrase.LIMIT if side == "limits" else AmountPhrase.REQUEST
    return code(resource=slot.resource, amount=legible(slot.resource, amount, unlike=fits))
