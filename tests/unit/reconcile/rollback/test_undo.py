"""Admission's refusal counts against a change only if the previous size is let through."""

import pytest

from resource_patch._errors import Rejected
from resource_patch._reconcile.rollback.record import CHANGES_ANNOTATION, Amount, Change
from resource_patch._reconcile.rollback.undo import Rollback

RAISED = Amount("workload", "requests", "memory", "6Gi", True, "memory-request")
CHANGE = Change("id", "values", 0, 2, False, ["demo-0"], [], [RAISED], [], [], {}, {}, None)
STATEFULSET = {
    "metadata": {
        **{"name": "demo", "namespace": "model", "uid": "1"},
        "annotations": {CHANGES_ANNOTATION: '{"rollback": {}}'},
    },
    "spec": {"template": {"spec": {"containers": []}}},
    "status": {},
}


class Admission:
    """Refuses or admits each dry run in turn."""

    def __init__(self, refusals):
        self.refusals = iter(refusals)

    def get(self, path, params):
        return {"items": []}

    def apply(self, path, body, **_):
        return STATEFULSET

    def dry_run_create(self, path, body):
        if next(self.refusals):
            raise Rejected("exceeded quota")


@pytest.mark.parametrize(
    ("refusals", "is_due"),
    [([True, False, True], True), ([True, True], False), ([True, False, False], False)],
    ids=["only the new size", "every pod", "every pod, until the quota was deleted"],
)
def test_a_pod_that_cannot_be_created(refusals, is_due):
    problem = Rollback(Admission(refusals), Rejected, CHANGE, STATEFULSET, []).first_problem(100)
    assert (problem.failure.time <= 100) == is_due
