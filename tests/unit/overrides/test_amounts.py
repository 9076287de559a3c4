"""Requests and limits inside a container's override."""

import pytest

from resource_patch import OverridePolicy, Quantity, Spec
from resource_patch._errors import Refusal
from resource_patch._spec.builder import build
from resource_patch._spec.mapping import read_instance
from resource_patch._spec.model import Instance

GPU = "nvidia.com/gpu"
OPTION = "container-overrides"
REQUEST, CPU, MEMORY = "requests.cpu=100m", "limits.cpu=1", "limits.memory=1Gi"


def amounts(text, **instance):
    instance = Instance(("workload",), default_requests={"cpu": "100m"}, **instance)
    desired = build([instance], {"cpu": "1", "memory": "1Gi", OPTION: text})
    return {f"{s.side}.{s.resource}={amount}" for s, amount in desired.amounts.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("resources:\n  # limits: {cpu: 2}", {REQUEST, CPU, MEMORY}),
        ("resources:\n  requests:\n  limits:\n    # cpu: 2", {REQUEST, CPU, MEMORY}),
        ("resources: null", set()),
        ("resources: {limits: null}", {REQUEST}),
        ("resources: {limits: {cpu: null}}", {REQUEST, MEMORY}),
        ("resources: {limits: {$patch: delete}}", {REQUEST}),
        ("resources: {limits: {$patch: replace, cpu: 2}}", {REQUEST, "limits.cpu=2"}),
        ("resources: {$patch: replace, limits: {cpu: 2}}", {"limits.cpu=2"}),
        ("resources: {$retainKeys: [limits], limits: {cpu: 2}}", {"limits.cpu=2", MEMORY}),
        ("resources: {limits: {$retainKeys: [memory]}}", {REQUEST, MEMORY}),
    ],
)
def test_amounts_merge_like_any_other_field(text, expected):
    assert amounts(text) == expected


@pytest.mark.parametrize("retained", ["[requests]", "limits", "5"])
def test_retained_keys_must_cover_the_patch(retained):
    with pytest.raises(Refusal, match="must list every field"):
        amounts(f"resources: {{$retainKeys: {retained}, limits: {{cpu: 2}}}}")


@pytest.mark.parametrize(
    "text", ["{memory: 5Gi}", "{memory: null}", "{$patch: delete}", "{$retainKeys: [cpu]}"]
)
def test_no_directive_gets_round_the_authors_maximum(text):
    with pytest.raises(Refusal, match="maximum"):
        amounts(f"resources: {{limits: {text}}}", max_allowed={"memory": "4Gi"})


@pytest.mark.parametrize(
    ("rule", "limits"),
    [
        ("container.resources", "{cpu: 1}"),
        ("container.resources.limits.memory", "{' memory': 2Gi}"),
        ("container.resources.limits.memory", "{$retainKeys: [cpu]}"),
        ("container.resources.limits.hugepages-2Mi", "{hugepages-2048Ki: 2Mi}"),
        ("container.resources.limits.hugepages-2mi", "{hugepages-2Mi: 2Mi}"),
    ],
)
def test_no_spelling_gets_round_a_denied_amount(rule, limits):
    policy = OverridePolicy(config_deny=[rule])
    with pytest.raises(Refusal, match=r"resources\.limits\.\S+ is not allowed from config"):
        amounts(f"resources: {{limits: {limits}}}", override_policy=policy)


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        ("gpu", "0.5", ["gpu", "whole"]),
        ("extended-resources", "example.com/fpga=1500m", ["example.com/fpga", "whole"]),
        ("hugepages-2mi", "3Mi", ["hugepages-2", "multiple"]),
        (OPTION, f"resources: {{requests: {{{GPU}: 1}}, limits: {{{GPU}: 2}}}}", [GPU, "equal"]),
        (OPTION, f"resources: {{limits: {{{GPU}: 0.5}}}}", [GPU, "whole"]),
        (OPTION, "resources: {limits: {memroy: 1Gi}}", ["memroy", "memory"]),
        (OPTION, "resources: {limits: {memory: lots}}", ["memory", "lots"]),
    ],
)
def test_kubernetes_rules_are_checked_by_name(option, text, words):
    with pytest.raises(Refusal) as caught:
        build([Instance(("workload",))], {option: text})
    assert all(word in str(caught.value) for word in words)


def test_code_may_give_a_quantity():
    patch = {"resources": {"limits": {"memory": Quantity("1Gi")}}}
    desired = build([read_instance(Spec(containers={"workload": {"overrides": patch}}))], {})
    assert list(desired.amounts.values()) == [Quantity("1Gi")]
