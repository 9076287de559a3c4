"""Several instances in one charm."""

import itertools

import pytest

from resource_patch import OverridePolicy, Spec
from resource_patch._errors import Refusal
from resource_patch._kube.amounts import nest
from resource_patch._kube.objects import Slot
from resource_patch._spec.builder import build
from resource_patch._spec.mapping import read_instance
from resource_patch._spec.model import Instance

FROM_CONFIG = Instance(("db",))
DROP_IN = Instance(("exporter",), limits={"cpu": "1"}, api="drop-in")


def spec(container=None, name="db", **settings):
    return read_instance(Spec(containers={name: container or {}}, **settings))


def override(resources):
    return {"container-overrides": f"resources: {resources}"}


def in_any_order(instances, options):
    """Return the container's amounts or the refusal, which no order of the instances changes."""
    results = []
    for ordered in itertools.permutations(instances):
        try:
            results.append(nest(build(ordered, options).amounts).get("db"))
        except Refusal as refusal:
            results.append(str(refusal))
    assert results[1:] == results[:-1]
    return results[0]


@pytest.mark.parametrize(
    ("other", "options", "result"),
    [
        (
            spec({"max_allowed": {"memory": "4Gi"}}),
            {"memory": "100Gi"},
            "memory 100Gi is above this charm's maximum; set at most 4Gi",
        ),
        (
            spec({"min_allowed": {"cpu": "1"}}),
            override("{requests: {cpu: 0.5}}"),
            "container-overrides: cpu request 500m is below this charm's minimum; set at least 1",
        ),
        (
            spec({"limits": {"memory": "1Gi"}, "max_allowed": {"memory": "4Gi"}}),
            override("{limits: null}"),
            "an override removes the db memory limit; this charm's maximum is 4Gi",
        ),
        (
            spec({"limits": {"memory": "1Gi"}}),
            override("{limits: {memory: 2Gi}}"),
            {"limits": {"memory": "2Gi"}},
        ),
        (
            spec({"overrides": {"resources": {"limits": {"memory": "1Gi"}}}}),
            override("{limits: {memory: 2Gi}}"),
            {"limits": {"memory": "2Gi"}},
        ),
        (
            spec({"limits": {"memory": "1Gi"}}),
            {"memory": "2Gi"},
            "the charm sets db memory limit twice, differently; set it in one place",
        ),
        (
            spec({"limits": {"memory": "1Gi"}}),
            {"memory-request": "2Gi"},
            "memory-request 2Gi is above db memory limit 1Gi; lower the request or raise the limit",
        ),
        (
            spec({"requests": {"nvidia.com/gpu": 1}}),
            {"gpu": "1"},
            {"requests": {"nvidia.com/gpu": "1"}, "limits": {"nvidia.com/gpu": "1"}},
        ),
        (
            spec(override_policy=OverridePolicy(config_deny=["container.resources"])),
            override("{limits: {memory: 9Gi}}"),
            "container-overrides: resources.limits.memory is not allowed from config; remove it",
        ),
    ],
)
def test_what_one_instance_asks_for_holds_beside_another_s_config(other, options, result):
    assert in_any_order([other, FROM_CONFIG], options) == result


def test_a_default_gives_way_to_another_instance():
    defaults = Instance(("db",), default_requests={"cpu": "250m", "memory": "1Gi"})
    fixed = spec({"requests": {"cpu": "1"}, "limits": {"memory": "512Mi"}})
    assert in_any_order([defaults, fixed], {}) == {
        "requests": {"cpu": "1", "memory": "512Mi"},
        "limits": {"memory": "512Mi"},
    }
    assert build([defaults, fixed], {}).defaults == {Slot("db", "requests", "memory")}


def test_instances_share_the_pod_s_overrides_and_the_operator_s_come_last():
    in_code = spec(pod_overrides={"spec": {"priorityClassName": "low"}})
    options = {"a-cpu": 1, "b-cpu": 2, "pod-overrides": "spec: {priorityClassName: high}"}
    desired = build([Instance(("a",)), Instance(("b",)), in_code], options)
    assert len(desired.amounts) == 2
    assert [each.source for each in desired.overrides] == ["pod_overrides", "pod-overrides"]


@pytest.mark.parametrize(
    ("stated", "policy"),
    [(["off", "enforce"], "enforce"), (["warn", "strict", "off"], "strict"), (["off"], "off")],
)
def test_the_strictest_policy_that_was_stated_wins(stated, policy):
    instances = [FROM_CONFIG, DROP_IN, *(spec(preflight=each) for each in stated)]
    assert build(instances, {}).settings.preflight == policy
    assert build(instances, {"resource-preflight": "warn"}).settings.preflight == "warn"


def test_other_settings_must_agree_unless_they_are_the_default():
    slow, usual = spec(deferred_timeout=900), spec(deferred_timeout=300)
    assert build([slow, usual], {}).settings.deferred_timeout == 900
    with pytest.raises(Refusal, match="sets deferred_timeout twice"):
        build([slow, spec(deferred_timeout=5)], {})


@pytest.mark.parametrize("other", [DROP_IN, spec(name="exporter", mode="recreate")])
def test_an_instance_that_replaces_pods_does_so_beside_one_that_resizes(other):
    desired = build([spec(mode="in-place"), other], {})
    own, others = Slot("db", "limits", "cpu"), Slot("exporter", "limits", "cpu")
    assert desired.for_change([own]).settings.mode == "in-place"
    assert desired.for_change([own, others]).settings.mode == "recreate"


def test_a_mode_is_stated_only_by_code_or_config_that_gives_it():
    assert "mode" not in build([spec(), FROM_CONFIG, DROP_IN], {}).settings.stated
    assert "mode" not in build([DROP_IN], {"resize-mode": "nonsense"}).settings.stated
    assert "mode" in build([spec(mode="recreate")], {}).settings.stated
    assert "mode" in build([spec()], {"resize-mode": "recreate"}).settings.stated
