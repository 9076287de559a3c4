"""`check`: what `juju config` with some options would do. Its only writes are dry runs."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Sequence

from ..._errors import Forbidden
from ..._kube.objects import Json
from ..._preflight.verdict import Answer, Verdict
from .. import report, room
from ..console import Console
from ..failure import Exit, explain
from ..target import Model, find_target
from .forecast import Forecast
from .proposal import read_options

_EXITS = {
    Answer.DOES_NOT_FIT: Exit.NO,
    Answer.COULD_NOT_TELL: Exit.COULD_NOT_TELL,
    Answer.FITS: Exit.FINE,
}
"""The worst first."""


def run(model: Model, console: Console) -> Exit:
    """Show what the options would change, and whether the charms would make those changes."""
    arguments = model.arguments
    options = {name: read_options(words) for name, words in arguments.changes.items()}
    model.session.read_once()
    targets = [find_target(model, name, console) for name in options]
    if not targets[1:]:
        console.result["application"] = targets[0].app.name
    with console.working("planning"):
        forecasts = [Forecast(t.app, options[t.app.name], arguments.timeout) for t in targets]
    if forecasts[1:]:
        return _check_together(model, console, forecasts)
    (forecast,) = forecasts
    _show_change(console, console.result, forecast, str(targets[0]), arguments.units)
    with console.working("running the pre-flight"):
        verdict = forecast.verdict(arguments.units)
    answer = _show_verdict(console, console.result, forecast, verdict)
    if arguments.units:
        _show_units_that_fit(console, forecast, verdict, arguments.units)
    return _EXITS[answer]


def _check_together(model: Model, console: Console, forecasts: Sequence[Forecast]) -> Exit:
    """Check each change while the others roll out, since they may be made in any order."""
    alone: dict[Forecast, Verdict] = {}
    for forecast in forecasts:
        with console.working(f"checking {forecast.app.name} alone"):
            alone[forecast] = forecast.verdict()
    # A change that its charm refuses takes no room.
    made = [f for f in forecasts if f.as_charm(alone[f]).answer is not Answer.DOES_NOT_FIT]
    results: list[Json] = []
    clashing: list[str] = []
    console.result.update(applications=results, not_with_the_rest=clashing)
    console.say(f"Changes to {len(forecasts)} applications in {model}", "bold")
    names: dict[Answer, list[str]] = {answer: [] for answer in _EXITS}
    for forecast in forecasts:
        name, verdict = forecast.app.name, alone[forecast]
        results.append({"application": name, "fits_alone": forecast.as_charm(verdict).fits})
        console.say()
        _show_change(console, results[-1], forecast, name, None)
        rest = [each for each in made if each is not forecast and forecast in made]
        with console.working(f"checking {name} with the rest"):
            verdict = forecast.verdict(alongside=rest) if rest else verdict
        answer = _show_verdict(console, results[-1], forecast, verdict, rest)
        is_clash = forecast in made and answer is Answer.DOES_NOT_FIT
        (clashing if is_clash else names[answer]).append(name)

    console.say()
    for words, found in (
        ("Would be refused even alone", names[Answer.DOES_NOT_FIT]),
        ("Would fit alone, but not with the rest", clashing),
        ("Could not tell", names[Answer.COULD_NOT_TELL]),
    ):
        if found:
            console.say(f"{words}: {', '.join(found)}.", "bad")
    if len(names[Answer.FITS]) == len(forecasts):
        console.say(f"All {len(forecasts)} changes fit together.", "good")
    return Exit.NO if clashing else next(_EXITS[answer] for answer in _EXITS if names[answer])


def _show_change(
    console: Console, result: Json, forecast: Forecast, title: str, units: int | None
) -> None:
    live = forecast.app.snapshot()
    units = units or live.replicas or 1
    changes = report.edits_as_dicts(live, forecast.edits)
    result.update(units=units, changes=changes, assumptions=forecast.assumptions, warnings=[])
    was = f" instead of {live.replicas}" if units != live.replicas else ""
    console.say(f"{title}, with {units} unit{'s' * (units != 1)}{was}", "bold")
    report.show_edits(console, live, forecast.edits)
    if not forecast.edits:
        console.say("The template would stay as it is.")
    for assumption in forecast.assumptions:
        console.say(f"Assuming that {assumption}.")


def _show_verdict(
    console: Console,
    result: Json,
    forecast: Forecast,
    verdict: Verdict,
    rest: Sequence[Forecast] = (),
) -> Answer:
    """Print the verdict with all that goes with it, and return the charm's answer."""
    app = forecast.app
    holders: list[room.Holder] = []
    notes: list[str] = []
    with console.working("running the pre-flight"):
        in_place = forecast.verdict_in_place(rest)
        if not _lacks_room(verdict):
            notes = room.limits_beyond(room.most_on_any_node(app.api), forecast.new_amounts)
        with contextlib.suppress(Forbidden):
            holders = room.holders_in_the_way(app.api, app.snapshot(), verdict)
    refusal = forecast.refusal_with(verdict)
    notes += [forecast.unseen] if forecast.unseen and verdict.fits and not refusal else []
    warnings = [f"a charm would refuse this, since {explain(refusal)}"] if refusal else []
    result.update(verdict=verdict.as_dict(), in_place=in_place and in_place.as_dict())
    result.update(warnings=warnings, notes=notes, holders=[each.as_dict() for each in holders])

    console.say()
    if refusal:
        console.say(f"The charm would refuse this: {explain(refusal)}.", "bad")
    if refusal and verdict.reason == refusal.reason:
        return Answer.DOES_NOT_FIT
    report.show_verdict(console, verdict, "Apart from that, the pre-flight says: " * bool(refusal))
    if holders:
        held = ", ".join(each.describe(app.namespace) for each in holders)
        console.say(f"Largest {holders[0].resource} requests on {holders[0].node}: {held}.")
    if in_place and in_place != verdict:
        console.say(f"In place: {_in_short(in_place)}")
    for note in notes:
        console.say(note, "" if note == forecast.unseen else "doubt")
    return forecast.as_charm(verdict).answer


def _show_units_that_fit(
    console: Console, forecast: Forecast, verdict: Verdict, asked: int
) -> None:
    most = asked if verdict.fits else None
    # Fewer units are no answer to what the charm itself has against the options.
    if _lacks_room(verdict) and not forecast.refusal:
        with console.working("counting the units that fit"):
            most = _last_that_fits(forecast, asked)
    console.result["units_that_fit"] = most
    if most is not None:
        console.say(f"Units that fit: {most} of {asked}.", "good" if most == asked else "bold")


def _last_that_fits(forecast: Forecast, too_many: int) -> int:
    """Double the number and then bisect, since a check of few units is the quicker."""

    def fails(units: int) -> bool:
        return not forecast.verdict(units).fits

    most = 0
    while (trial := most * 2 or 1) < too_many and not fails(trial):
        most = trial
    return most + bisect.bisect_left(range(most + 1, min(trial, too_many)), True, key=fails)


def _lacks_room(verdict: Verdict) -> bool:
    """Report whether a change does not fit now, even if an autoscaler may add a node."""
    return verdict.answer is Answer.DOES_NOT_FIT or verdict.stranded is not None


def _in_short(verdict: Verdict) -> str:
    if verdict.fits:
        return "possible"
    if verdict.answer is Answer.COULD_NOT_TELL:
        return f"could not tell ({verdict.message})"
    reason = verdict.message if verdict.largest or not verdict.details else verdict.details[0]
    return f"not possible: {reason}"
