"""What is worth saying about one application, for both forms of `status`."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._errors import Refusal
from ..._kube.objects import Json
from ..._kube.units import from_count, legible
from ..._reasons.scale_up import ScaleUp
from ..._reconcile.report import partition_held
from ..._reconcile.snapshot import Snapshot
from ..._reconcile.way_back.rollback import rolled_back
from ..console import Console, Tone
from ..failure import explain
from ..health import Unit
from ..room import limits_beyond
from .usage import Usage

STATES = (
    *("Pending", "no pod", "rejected", "no start", "OOM loop", "evicted", "rolled back"),
    *("awaits node", "near limit", "not ready", "ok"),
)
"""An application's state in a word or two, the worst first."""
_OF_UNIT = {
    "pending": "Pending",
    "refused": "no pod",
    "rejected": "rejected",
    "failing": "no start",
}
_WORST_WARNING = STATES.index("awaits node")


class Remark(NamedTuple):
    """One sentence about an application, and the state that it amounts to."""

    state: str
    text: str

    @property
    def tone(self) -> Tone:
        """Its colour on a terminal."""
        return "bad" if STATES.index(self.state) < _WORST_WARNING else "doubt"


class Summary:
    """An application's units, troubles, use and autoscalers."""

    def __init__(
        self, live: Snapshot, units: Sequence[Unit], usage: Usage, most_on_a_node: Mapping[str, int]
    ) -> None:
        self.name = live.name
        self.live = live
        self.units = units
        self.running = sum(unit.state == "running" for unit in units)
        self.use = list(usage.of(live))
        self.autoscalers = list(usage.autoscalers_of(live))
        self.rollback = rolled_back(live)
        self.scale_up = live.node_request
        self.notes = [*self._notes(), *limits_beyond(most_on_a_node, live.our_amounts)]
        self.remarks = list(self._remarks())
        self.state = min((remark.state for remark in self.remarks), key=STATES.index, default="ok")

    @property
    def is_stranded(self) -> bool:
        """Whether any unit is."""
        return any(unit.is_stranded for unit in self.units)

    def show(self, console: Console) -> None:
        """Print the remarks and the notes."""
        for remark in self.remarks:
            console.say(remark.text, remark.tone, indent=1)
        for note in self.notes:
            console.say(note, "doubt", indent=1)

    def as_dict(self) -> Json:
        """Return all but the amounts as JSON values."""
        units: dict[int, Json] = {
            unit.ordinal: {**unit.as_dict(self.name), "use": {}} for unit in self.units
        }
        for use in self.use:
            amounts = {key: str(from_count(key, amount)) for key, amount in use.amounts.items()}
            if use.ordinal in units:
                units[use.ordinal]["use"][use.container] = amounts | {
                    "near_limit": use.is_near_limit
                }
        return {
            "state": self.state,
            "units": list(units.values()),
            "notes": self.notes,
            "rollback": self.rollback
            and {"message": self.rollback.line(), "time": self._iso(self.rollback.facts["time"])},
            "scale_up": self.scale_up
            and {
                "size": self.scale_up.size,
                "since": self._iso(self.scale_up.since),
                "placeholders": self.scale_up.pods,
                "failure": self.scale_up.failure and str(self.scale_up.failure),
            },
            "autoscalers": [each.as_dict() for each in self.autoscalers],
        }

    def _remarks(self) -> Iterator[Remark]:
        for unit in self.units:
            # An OOM loop or an eviction says more than the state that it leaves a unit in.
            if unit.is_stranded or (unit.state != "running" and not unit.loops):
                yield Remark(_OF_UNIT.get(unit.state, "not ready"), unit.describe(self.name))
            for harm in unit.harms:
                state = "OOM loop" if harm.container else "evicted"
                yield Remark(state if harm.is_loop else "ok", f"{self.name}/{unit.ordinal}: {harm}")
        if self.rollback:
            yield Remark(
                "rolled back",
                f"{self._ago(self.rollback.facts['time']).capitalize()}, {self.rollback.line()}",
            )
        if (request := self.scale_up) and request.is_waiting(self.live.now):
            wait = ScaleUp.WAITING(size=request.size)
            yield Remark("awaits node", f"Since {self._iso(request.since)}, {wait}")
        elif request and request.failure:
            yield Remark("ok", f"{self._ago(request.ended).capitalize()}, {request.failure.line()}")
        for use in self.use:
            if use.is_near_limit and use.memory_limit:
                limit = legible("memory", use.memory_limit)
                text = f"{use.container} uses {use.percent}% of its memory limit of {limit}"
                yield Remark("near limit", f"{self.name}/{use.ordinal}: {text}")

    def _notes(self) -> Iterator[str]:
        live = self.live
        try:
            if live.record.resize or live.we_hold_partition:
                yield "A resize in place has not finished; `rescue` finishes or releases it."
        except Refusal as refusal:
            yield f"The {explain(refusal)}."
        if live.partition_holder:
            yield f"The rollout is {partition_held(live)}."
        for each in self.autoscalers:
            if each.resizes_pods:
                yield (
                    f"VerticalPodAutoscaler {each.name} also resizes the pods (updateMode "
                    f"{each.update_mode}), over the charm's amounts; set its updateMode to Off."
                )

    def _iso(self, seconds: Any) -> str:
        """A record may come from a clock that is ahead of the API server's."""
        in_the_past = min(max(0, seconds), self.live.now)
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(in_the_past))

    def _ago(self, seconds: Any) -> str:
        minutes = int((self.live.now - max(0, seconds)) // 60)
        for size, unit in ((24 * 60, "days"), (60, "hours"), (1, "minutes")):
            if minutes >= 2 * size:
                return f"{minutes // size} {unit} ago"
        return "just now"
