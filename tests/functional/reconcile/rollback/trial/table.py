"""The results as Markdown."""

import collections

from . import oracle
from .run import ERROR

_USUAL = (oracle.REFUSED, oracle.NOT_STARTED, oracle.ROLLED_BACK, oracle.SERVING, oracle.LEFT_DOWN)
_RARE = (oracle.NO_ROOM, oracle.CHARM_LOST, oracle.UNSETTLED, ERROR)


def table(results):
    """Return how each kind of change ended, and why any good one was not started."""
    endings = [*_USUAL, *(each for each in _RARE if any(r.ending == each for r in results))]

    def row(name, group):
        counts = collections.Counter(result.ending for result in group)
        return [name, len(group), *(counts[ending] for ending in endings)]

    rows = [["Change", "Cases", *map(str.capitalize, endings)], ["---"] * (len(endings) + 2)]
    for part in ("hostile", "good"):
        of_part = [result for result in results if result.part == part]
        for change in sorted({result.change for result in of_part}):
            name = change.replace("_", " ").capitalize()
            rows.append(row(name, [result for result in of_part if result.change == change]))
        if of_part:
            rows.append(row(f"**All {part}**", of_part))
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in rows]

    early = sum(result.was_early for result in results if result.part == "hostile")
    lines += ["", f"{early} hostile were rolled back before their scripted failure had shown"]
    causes = collections.Counter(
        result.circumstances[-1] if result.has_obstacle else f"no obstacle ({result.status})"
        for result in results
        if result.part == "good" and result.ending in (oracle.NOT_STARTED, oracle.REFUSED)
    )
    for cause, count in sorted(causes.items()):
        lines.append(f"{count} good were not started: {cause.replace('_', ' ')}")
    return "\n".join(lines)
