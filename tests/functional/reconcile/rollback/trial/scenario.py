"""What a seed stands for."""

import dataclasses
import random
from collections.abc import Callable

from . import conditions, failures, good_changes, mishaps


@dataclasses.dataclass(frozen=True)
class Scenario:
    part: str
    """Either "hostile" or "good"."""
    seed: int
    change: Callable
    units: int = 1
    conditions: tuple[Callable, ...] = ()
    mishap: Callable | None = None
    are_guards_silent: bool = False
    """Stop each guard once it is armed, to show that the trial can fail."""
    patience: float | None = None
    """Seconds for the oracle to wait, if not as long as for the others."""

    @property
    def has_obstacle(self):
        """Whether there is a cause for which no guard can run."""
        return any(each in conditions.OBSTACLES for each in self.conditions)

    def circumstances(self):
        return [each.__name__ for each in (*self.conditions, self.mishap) if each]


def draw(part, seed):
    """The kinds of change take turns, so that a short run of seeds has them all."""
    chance = random.Random(f"{part} {seed}")
    changes = failures.ALL if part == "hostile" else good_changes.ALL
    units = chance.choices([1, 2, 3], weights=[14, 5, 1])[0]
    drawn = chance.sample(conditions.HINDRANCES, chance.choice([0, 1, 2, 2, 3, 4]))
    if chance.random() < 0.12:
        drawn.append(chance.choice(conditions.OBSTACLES))
    mishap = None
    if part == "hostile" and chance.random() < 0.4:
        mishap = chance.choice(mishaps.ALL)
    return Scenario(part, seed, changes[seed % len(changes)], units, tuple(drawn), mishap)
