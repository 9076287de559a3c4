"""One change of each kind; `trial/__main__.py` runs hundreds."""

from .trial import failures, good_changes, oracle
from .trial.run import Pace, run_all
from .trial.scenario import Scenario, draw
from .trial.table import table

PACE = Pace({"hostile": 5, "good": 10}, progress=22, patience=180)
CONTROL = Scenario("hostile", 1000, failures.memory_is_taken, are_guards_silent=True, patience=20)
"""The oracle must notice a guard that does nothing once it is armed."""


def test_no_unit_is_left_down_and_no_good_change_is_lost(cluster):
    scenarios = [draw("hostile", seed) for seed in range(len(failures.ALL))]
    scenarios += [draw("good", seed) for seed in range(len(good_changes.ALL))]
    scenarios.append(CONTROL)

    results = run_all(cluster, scenarios, PACE, at_once=len(scenarios))
    *drawn, control = sorted(results, key=lambda result: result.seed)

    print(table(drawn))
    wrong = [result.describe() for result in drawn if result.is_wrong]
    assert not wrong, "\n".join(wrong)
    assert control.ending == oracle.LEFT_DOWN, control.describe()
