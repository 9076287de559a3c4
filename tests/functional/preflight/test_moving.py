"""A slice of the comparison on clusters in which several applications change at once."""

import pytest

from .differential.moving.trial import Outcome, run_all


@pytest.mark.random
def test_no_application_strands_another_and_none_is_refused_without_cause(cluster):
    trials = run_all(cluster, range(28, 40), at_once=12)
    assert [each for each in trials if each.outcome not in (Outcome.RAN, Outcome.REFUSED)] == []
    assert {each.outcome for each in trials} == {Outcome.RAN, Outcome.REFUSED}
