"""One case of each kind; `trial/__main__.py` runs hundreds."""

import pytest

from .trial.cases import FAILING, GOOD
from .trial.run import run_all


@pytest.mark.parametrize("cases", [FAILING, GOOD], ids=["taken back", "left alone"])
def test_a_change_is_taken_back_exactly_if_it_is_to_blame(cluster, cases):
    results, _ = run_all(cluster, range(len(cases)), failing=cases is FAILING, at_once=len(cases))
    errors = [f"{result.case}: {result.error}" for result in results if result.error]
    assert not errors, "\n".join(errors)
