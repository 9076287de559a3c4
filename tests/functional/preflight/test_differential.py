"""A slice of the comparison with the real scheduler: every trap, and some random clusters."""

from resource_patch._preflight.verdict import Answer

from .differential import faults
from .differential.draw import TRAPS
from .differential.trial import run_all


def test_agrees_with_the_scheduler_and_would_not_without_any_one_rule(cluster):
    trials = run_all(cluster, range(len(TRAPS) + 24), at_once=12)

    wrong = [(t.seed, t.outcome.value, t.verdict.report()) for t in trials if t.outcome.is_wrong]
    assert wrong == []
    assert {name for trial in trials for name in trial.caught} == set(faults.NAMES)
    assert {trial.verdict.answer for trial in trials} == set(Answer)
