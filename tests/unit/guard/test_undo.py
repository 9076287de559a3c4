"""The guard's answer changes nothing but the request."""

import json

import pytest

from resource_patch._guard import undo
from resource_patch._guard.record import GuardRequest, read_changes, read_guard_request
from resource_patch._kube.objects import CHANGES_ANNOTATION, FIELD_MANAGER, STATE_ANNOTATION

ARMED = GuardRequest("demo-guard-1", 5.0, armed=True)
OURS = {"name": "workload", "resources": {"limits": {"memory": "1Gi"}}}


def statefulset(*managed_fields):
    ours = {"f:name": {}, "f:resources": {"f:limits": {"f:memory": {}}}}
    template = {"f:spec": {"f:containers": {'k:{"name":"workload"}': ours}}}
    owned = {"f:spec": {"f:template": template}}
    changes = {"guard": {"job": "demo-guard-1", "since": 5.0}, "of a later release": [1]}
    return {
        "metadata": {
            **{"name": "demo", "namespace": "model", "uid": "1", "resourceVersion": "7"},
            "annotations": {CHANGES_ANNOTATION: json.dumps(changes)},
            "managedFields": [
                {"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": owned},
                *managed_fields,
            ],
        },
        "spec": {"template": {"spec": {"containers": [{**OURS, "image": "workload:1"}]}}},
        "status": {},
    }


@pytest.mark.parametrize("answer", [ARMED, None])
def test_it_keeps_our_fields_and_other_records_and_loses_any_race(answer):
    body, force = undo.answer(answer, statefulset())
    assert read_guard_request(body) == answer
    assert read_changes(body)["of a later release"] == [1]
    assert body["spec"] == {"template": {"spec": {"containers": [OURS]}}}
    assert (body["metadata"]["resourceVersion"], force) == ("7", False)


@pytest.mark.parametrize("name", [STATE_ANNOTATION, CHANGES_ANNOTATION])
def test_it_takes_an_annotation_back_from_another_manager(name):
    fields = {"f:metadata": {"f:annotations": {f"f:{name}": {}}}}
    other = {"manager": "kubectl-annotate", "operation": "Update", "fieldsV1": fields}
    assert undo.answer(ARMED, statefulset(other)).force
