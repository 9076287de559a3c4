"""`check`: the pre-flight's whole verdict on some options. Its only writes are dry runs."""

from __future__ import annotations

from collections.abc import Iterator

from .._errors import ClusterError, Forbidden, OutOfTime, Refusal, Rejected
from .._kube.objects import amounts_of
from .._preflight.verdict import Answer, Verdict
from .._reconcile.what_if import verdict_in_place, verdict_on, verdict_on_template
from .._statefulset.annotation import Record
from .._statefulset.client import StatefulSetClient
from .._statefulset.plan import Plan, make_plan
from .._statefulset.snapshot import Snapshot
from . import report
from .console import Console
from .failure import Exit, explain
from .proposal import Proposal, propose, read_options
from .target import Target
from .template import as_stored, readable_record, slot_of

_EXITS = {
    Answer.FITS: Exit.FINE,
    Answer.DOES_NOT_FIT: Exit.NO,
    Answer.COULD_NOT_TELL: Exit.COULD_NOT_TELL,
}


def run(target: Target, console: Console) -> Exit:
    """Show what the options would change, and whether that fits."""
    app, arguments, live = target.app, target.arguments, target.app.live()
    proposal = propose(live, read_options(arguments.options))
    settings = proposal.desired.settings._replace(preflight_timeout=arguments.timeout)
    proposal = proposal._replace(desired=proposal.desired._replace(settings=settings))
    # With no unit anything would fit, and strand the first that is added.
    asked = arguments.units or (None if live.replicas else 1)
    units = asked or live.replicas
    warnings = list(_obstacles(live, proposal))
    console.result.update(
        units=units,
        changes=report.edits_as_dicts(live, proposal.edits),
        assumptions=proposal.assumptions,
        warnings=warnings,
    )
    was = f" instead of {live.replicas}" if units != live.replicas else ""
    console.say(f"{target}, with {units} unit{'s' * (units != 1)}{was}", "bold")
    if proposal.edits:
        report.show_edits(console, live, proposal.edits)
    else:
        console.say("The template would stay as it is.")
    for assumption in proposal.assumptions:
        console.say(f"Assuming that {assumption}.")

    with console.working("running the pre-flight"):
        verdict, in_place = _judge(app, live, proposal, asked)
    console.result.update(verdict=verdict.as_dict(), in_place=in_place and in_place.as_dict())
    console.say()
    report.show_verdict(console, verdict)
    if in_place:
        console.say(f"In place: {_in_short(in_place)}")
    for warning in warnings:
        console.say(f"Warning: {warning}.", "doubt")
    return _EXITS[verdict.answer]


def _judge(
    app: StatefulSetClient, live: Snapshot, proposal: Proposal, units: int | None
) -> tuple[Verdict, Verdict | None]:
    """Return the verdict in the chosen mode, and that on a resize in place if there is one."""
    template = proposal.template
    try:
        template = as_stored(app, template) if proposal.edits else live.template
    except Forbidden:
        pass  # The pre-flight can still say much to somebody who may only read.
    except Rejected as error:
        return verdict_on(error, app.name), None

    desired, plan = proposal.desired, _plan(live, proposal._replace(template=template))
    in_place = None
    if plan.changed and live.placed_pods:
        try:
            in_place = verdict_in_place(app, live, desired, plan, template)
        except OutOfTime:
            raise
        except (ClusterError, Refusal) as error:
            in_place = Verdict(Answer.COULD_NOT_TELL, str(explain(error)))
    verdict = verdict_on_template(app, live, desired, plan, template, units)
    return report.for_operator(verdict), in_place and report.for_operator(in_place)


def _plan(live: Snapshot, proposal: Proposal) -> Plan:
    """Return the plan of a charm that owned every value; `make_plan` would stop at another's."""
    amounts = proposal.desired.amounts
    has_overrides = any(slot_of(edit.path) is None for edit in proposal.edits)
    return Plan(
        owned={},
        record=readable_record(live) or Record(),
        force=False,
        amounts=amounts,
        wanted=amounts,
        before=amounts_of(live.template),
        after=amounts_of(proposal.template),
        other_change="the overrides" if has_overrides else "",
        hand_back=None,
    )


def _obstacles(live: Snapshot, proposal: Proposal) -> Iterator[str]:
    """Yield what would stop a charm from making the change, even where it fits."""
    desired = proposal.desired
    typed = {
        slot: amount for slot, amount in desired.amounts.items() if slot not in desired.defaults
    }
    try:
        plan = make_plan(live, desired._replace(amounts=typed, defaults=frozenset()))
    except Refusal as refusal:
        yield f"a charm would refuse this, since {explain(refusal)}"
        return
    for edit in proposal.edits:
        if edit.after is None and (slot := slot_of(edit.path)) and slot in plan.after:
            yield f"a charm cannot unset the {slot}, which another manager owns"


def _in_short(verdict: Verdict) -> str:
    if verdict.fits:
        return "possible"
    if verdict.answer is Answer.COULD_NOT_TELL:
        return f"could not tell ({verdict.message})"
    reason = verdict.message if verdict.largest or not verdict.details else verdict.details[0]
    return f"not possible: {reason}"
