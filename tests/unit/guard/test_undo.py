"""Admission's refusal counts against a change only if the previous size is let through."""

import pytest

from resource_patch._guard.record import RecordedChange
from resource_patch._guard.undo import Undo
from resource_patch._kube.objects import CHANGES_ANNOTATION

CHANGE = RecordedChange("id", "values", 0, 2, False, ["demo-0"], [], [], [], [], {}, {}, None)
STATEFULSET = {
    "metadata": {
        **{"name": "demo", "namespace": "model", "uid": "1", "resourceVersion": "1"},
        "annotations": {CHANGES_ANNOTATION: '{"rollback": {}}'},
    },
    "spec": {"template": {"spec": {"containers": []}}},
    "status": {},
}


@pytest.mark.parametrize(
    ("refusals", "counts"),
    [([True, False, True], True), ([True, True], False), ([True, False, False], False)],
    ids=["only the new size", "every pod", "every pod, until the quota was deleted"],
)
def test_a_pod_that_cannot_be_created(refusals, counts):
    answers = iter("exceeded quota" * refuses for refuses in refusals)
    why = Undo(CHANGE, STATEFULSET).why_refused(lambda _: next(answers), lambda _: STATEFULSET)
    assert why == "exceeded quota" * counts
