import pydantic
import pytest

from resource_patch import ContainerSpec, Quantity, Spec
from resource_patch._desired.spec import as_refusal, desired_of
from resource_patch._statefulset.annotation import nest

WHOLE = {
    "containers": {
        "db": {
            "requests": {"cpu": 0.25, "memory": None},
            "limits": {"memory": "0.9Gi", "nvidia.com/gpu": 1},
            "overrides": {"securityContext": {"readOnlyRootFilesystem": True}},
            "resize_policy": {"memory": "RestartContainer", "cpu": "NotRequired"},
        }
    },
    "pod_overrides": [
        {"spec": {"priorityClassName": "low"}},
        {"spec": {"priorityClassName": "hi"}},
    ],
    "mode": "in-place",
    "preflight": "strict",
}


def test_a_whole_spec_becomes_a_wish():
    desired = desired_of(WHOLE)
    limits = {"memory": "966367642", "nvidia.com/gpu": "1"}
    assert nest(desired.amounts) == {"db": {"requests": {"cpu": "250m"}, "limits": limits}}
    assert [override.container for override in desired.overrides] == ["db", None, None]
    assert desired.resize_policy == {"db": {"memory": "RestartContainer"}}
    assert (desired.settings.mode, desired.settings.preflight) == ("in-place", "strict")


def test_it_is_frozen_and_round_trips():
    spec = Spec.model_validate(WHOLE)
    assert spec.containers["db"].requests == {"cpu": Quantity("250m")}
    assert Spec.model_validate(spec.model_dump()) == spec
    assert Spec.model_validate_json(spec.model_dump_json()) == spec
    with pytest.raises(pydantic.ValidationError):
        spec.mode = "recreate"


def test_it_can_be_built_from_keywords():
    spec = Spec(containers={"db": ContainerSpec(limits={"memory": "2 GiB"})})
    assert nest(desired_of(spec).amounts) == {"db": {"limits": {"memory": "2Gi"}}}


def test_yaml_s_bare_off_is_the_policy():
    assert Spec.model_validate({"containers": {}, "preflight": False}).preflight == "off"


def db(**fields):
    return {"containers": {"db": fields}}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (db(limits={"memory": "2g"}), "db: memory limit '2g' could be decimal or binary; write 2G"),
        (db(limits={"memroy": "1Gi"}), "db: unknown resource 'memroy'; did you mean memory?"),
        (db(limts={}), "unknown key containers.db.limts; did you mean limits?"),
        (db(limits="1Gi"), "db: limits is '1Gi'; give a map"),
        (db(requests={"cpu": 2}, limits={"cpu": 1}), "db cpu request 2 is above db cpu limit 1"),
        (db(limits={"cpu": 9}, max_allowed={"cpu": 4}), "db cpu limit 9 is above this charm's max"),
        (db(resize_policy={"gpu": "NotRequired"}), "resize_policy resource 'gpu' is unknown"),
        ({**db(), "mode": "inline"}, "mode 'inline' is unknown; use recreate, in-place or"),
        ({**db(), "deferred_timeout": -1}, "deferred_timeout: Input should be greater"),
        ({}, "containers: Field required"),
        (None, "Spec: Input should be a valid dictionary"),
    ],
)
def test_bad_input_becomes_one_status_line(given, message):
    with pytest.raises(pydantic.ValidationError) as error:
        Spec.model_validate(given)
    assert str(as_refusal(error.value)).startswith(message)
