import pydantic
import pytest

from resource_patch import ContainerSpec, Quantity, Spec
from resource_patch._errors import Refusal
from resource_patch._kube.amounts import nest
from resource_patch._spec import mapping
from resource_patch._spec.builder import build
from resource_patch._spec.spec import as_refusal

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


def desired_of(given):
    return build([mapping.read_instance(given)], {})


def test_a_mapping_and_a_spec_ask_for_the_same():
    desired = desired_of(WHOLE)
    assert desired == desired_of(Spec.model_validate(WHOLE))
    assert {*mapping.KEYS} == {*Spec.model_fields, *ContainerSpec.model_fields}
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


FOR_A_MAPPING = {
    "deferred_timeout: Input should be greater": "deferred_timeout is '-1'; give a number",
    "containers: Field required": "containers is missing",
    "Spec: Input should be a valid dictionary": "the charm's resource spec is 'None'; give a map",
}


def db(**fields):
    return {"containers": {"db": fields}}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (db(limits={"memory": "2g"}), "db: memory limit '2g' could be decimal or binary; write 2G"),
        (db(limits={"memroy": "1Gi"}), "db: unknown resource 'memroy'; did you mean memory?"),
        (db(limts={}), "unknown key containers.db.limts; did you mean limits?"),
        (db(limits={"memory": "2g"}, options={"memory": "size"}), "db: size '2g' could be decimal"),
        (
            db(limits={"cpu": 9}, max_allowed={"cpu": 4}, options={"cpu": "profile"}),
            "profile: cpu limit 9 is above this charm's maximum",
        ),
        (db(options={"cpu": 2}), "db: options gives '2' for cpu; give a config option's name"),
        ({**db(), "rollback_after": "soon"}, "rollback_after 'soon' is not a time"),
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
    with pytest.raises(Refusal) as refusal:
        desired_of(given)
    assert str(refusal.value).startswith(FOR_A_MAPPING.get(message, message))


def test_a_mapping_may_hold_settings_as_text_as_a_spec_may():
    given = {**db(), "deferred_timeout": "90", "shrink_by_restart": "No", "preflight": False}
    assert desired_of(given).settings == desired_of(Spec.model_validate(given)).settings
    with pytest.raises(Refusal, match="shrink_by_restart is 'maybe'; give True or False"):
        desired_of({**db(), "shrink_by_restart": "maybe"})
