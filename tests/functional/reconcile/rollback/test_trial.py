"""One change of each kind; `trial/__main__.py` runs hundreds."""

from .trial import failures, good_changes, oracle
from .trial.run import GOOD, HOSTILE, trial
from .trial.scenario import Scenario, draw
from .trial.table import table


def run(cluster, scenarios, pace):
    with trial(cluster) as run_all:
        results = list(run_all(scenarios, pace, at_once=len(scenarios)))
    print(table(results))
    return results


def assert_all_right(results):
    wrong = [result.describe() for result in results if result.is_wrong]
    assert not wrong, "\n".join(wrong)


def test_no_unit_is_left_down_on_a_hostile_cluster(cluster):
    scenarios = [draw("hostile", seed) for seed in range(len(failures.ALL))]
    assert_all_right(run(cluster, scenarios, HOSTILE))


def test_a_good_change_comes_up_however_slowly(cluster):
    scenarios = [draw("good", seed) for seed in range(len(good_changes.ALL))]
    assert_all_right(run(cluster, scenarios, GOOD))


def test_the_trial_notices_a_guard_that_does_nothing(cluster):
    scenario = Scenario("hostile", 0, failures.memory_is_taken, are_guards_silent=True)
    (result,) = run(cluster, [scenario], HOSTILE._replace(patience=15))
    assert result.ending == oracle.LEFT_DOWN, result.describe()
