"""Turn a VerticalPodAutoscaler's recommendation into a `juju config` line, and check that."""

from __future__ import annotations

from ..._errors import ClusterError
from ..._kube.amounts import amounts_of, with_default_requests
from ..._kube.objects import Json
from ..._kube.units import count, from_count
from ..._reconcile.snapshot import Snapshot
from ..check.forecast import Forecast
from ..console import Console
from ..failure import Failure, explain
from ..report import TONES
from ..target import Target
from ..template import option_for
from .usage import VerticalPodAutoscaler


def show_advice(target: Target, console: Console, autoscaler: VerticalPodAutoscaler) -> Json:
    """Print the advice and whether it would fit, and return both as JSON values."""
    subject = f"VerticalPodAutoscaler {autoscaler.name}"
    console.say()
    if not autoscaler.requests:
        console.say(f"{subject} has too little history to recommend anything yet.")
        return {"config_step": None, "verdict": None}
    options = options_for(target.app.snapshot(), autoscaler)
    words = (f"{option}={value}" for option, value in options.items())
    line = target.model.juju("config", target.app.name, *words)
    console.say(f"{subject} recommends:")
    console.command(line)
    try:
        with console.working("running the pre-flight"):
            forecast = Forecast(target.app, options, target.arguments.timeout)
            verdict = forecast.as_charm(forecast.verdict())
    except (ClusterError, Failure) as error:
        console.say(f"Could not tell whether that fits: {explain(error)}.", "doubt")
        return {"config_step": line, "verdict": None}
    ending = "." if verdict.fits else f": {verdict.message}."
    answer = verdict.answer.value.replace("could not tell", "may or may not fit")
    console.say(f"That {answer}{ending}", TONES[verdict.answer])
    return {"config_step": line, "verdict": verdict.as_dict()}


def options_for(live: Snapshot, autoscaler: VerticalPodAutoscaler) -> dict[str, str]:
    """Return the requests, and a limit only where its request would pass it."""
    present = with_default_requests(amounts_of(live.template))
    options: dict[str, str] = {}
    for slot, target in autoscaler.requests.items():
        resource, limit = slot.resource, slot._replace(side="limits")
        amounts = {slot: count(resource, target)}
        if present.get(limit) and target > present[limit]:
            # The autoscaler itself would keep the ratio of limit to request.
            ratio = [count(resource, present[each] or present[limit]) for each in (limit, slot)]
            amounts[limit] = amounts[slot] * ratio[0] // ratio[1]
        grain = 2**20 if resource == "memory" else 1
        for each, amount in amounts.items():
            options[option_for(live, each)] = str(from_count(resource, amount + -amount % grain))
    return options
