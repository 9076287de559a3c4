"""`check`: the pre-flight's whole verdict on some options. Its only writes are dry runs."""

from __future__ import annotations

from ..._preflight.verdict import Answer, Verdict
from .. import report
from ..console import Console
from ..failure import Exit, explain
from ..target import Target
from .forecast import Forecast
from .proposal import read_options

_EXITS = {
    Answer.FITS: Exit.FINE,
    Answer.DOES_NOT_FIT: Exit.NO,
    Answer.COULD_NOT_TELL: Exit.COULD_NOT_TELL,
}


def run(target: Target, console: Console) -> Exit:
    """Show what the options would change, and whether that fits."""
    arguments, live = target.arguments, target.app.live()
    forecast = Forecast(target.app, read_options(arguments.options), arguments.timeout)
    # With no unit anything would fit, and strand the first that is added.
    asked = arguments.units or (None if live.replicas else 1)
    units, refusal = asked or live.replicas, forecast.refusal
    warnings = [f"a charm would refuse this, since {explain(refusal)}"] if refusal else []
    changes = report.edits_as_dicts(live, forecast.edits)
    console.result.update(units=units, changes=changes)
    console.result.update(assumptions=forecast.assumptions, warnings=warnings)
    was = f" instead of {live.replicas}" if units != live.replicas else ""
    console.say(f"{target}, with {units} unit{'s' * (units != 1)}{was}", "bold")
    report.show_edits(console, live, forecast.edits)
    if not forecast.edits:
        console.say("The template would stay as it is.")
    for assumption in forecast.assumptions:
        console.say(f"Assuming that {assumption}.")

    with console.working("running the pre-flight"):
        verdict, in_place = forecast.verdict(asked), forecast.verdict_in_place()
    console.result.update(verdict=verdict.as_dict(), in_place=in_place and in_place.as_dict())
    console.say()
    report.show_verdict(console, verdict)
    if in_place:
        console.say(f"In place: {_in_short(in_place)}")
    for warning in warnings:
        console.say(f"Warning: {warning}.", "doubt")
    return _EXITS[verdict.answer]


def _in_short(verdict: Verdict) -> str:
    if verdict.fits:
        return "possible"
    if verdict.answer is Answer.COULD_NOT_TELL:
        return f"could not tell ({verdict.message})"
    reason = verdict.message if verdict.largest or not verdict.details else verdict.details[0]
    return f"not possible: {reason}"
