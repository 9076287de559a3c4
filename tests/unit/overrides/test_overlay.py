import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resource_patch._errors import ContainerNotFoundError, Refusal
from resource_patch._overrides import schema
from resource_patch._overrides.overlay import overlay
from resource_patch._overrides.policy import OverridePolicy
from resource_patch._spec.model import Override
from tests.sandbox.juju_layout import Layout

from .templates import container, plan, pod, refusal

ARCH = {"kubernetes.io/arch": "amd64"}
SPREAD = "topologySpreadConstraints"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        (
            "[spec: {priorityClassName: a}, spec: {priorityClassName: b}]",
            {"priorityClassName": "b"},
        ),
        ("spec: {nodeSelector: {a.b/c.d: e}}", {"nodeSelector": {**ARCH, "a.b/c.d": "e"}}),
        (
            "[spec: {nodeSelector: {a: x, b: x}}, spec: {nodeSelector: {a: null, c: x}}]",
            {"nodeSelector": {**ARCH, "b": "x", "c": "x"}},
        ),
        (
            "[spec: {tolerations: [key: a]}, spec: {tolerations: [key: b]}]",
            {"tolerations": [{"key": "b"}]},
        ),
        (
            "[spec: {imagePullSecrets: [name: a, name: b]},"
            " spec: {imagePullSecrets: [name: c, {name: a, $patch: delete}]}]",
            {"imagePullSecrets": [{"name": "b"}, {"name": "c"}]},
        ),
        (
            "[spec: {securityContext: {fsGroup: 1}},"
            " spec: {securityContext: {$patch: replace, runAsGroup: 2}}]",
            {"securityContext": {"runAsGroup": 2}},
        ),
        (
            f"[spec: {{{SPREAD}: [{{topologyKey: a, maxSkew: 1, whenUnsatisfiable: b}}]}},"
            f" spec: {{{SPREAD}: [{{topologyKey: a, maxSkew: 2}}]}}]",
            {SPREAD: [{"topologyKey": "a", "maxSkew": 2, "whenUnsatisfiable": "b"}]},
        ),
        (
            "spec: {volumes: [{name: a, emptyDir: {sizeLimit: 0.5Gi}}]}",
            {"volumes": [{"name": "a", "emptyDir": {"sizeLimit": "512Mi"}}]},
        ),
    ],
)
def test_we_own_only_what_the_patches_add(text, spec):
    result = plan(pod(text))
    assert (result.owned, result.changed) == ({"spec": spec}, True)


@pytest.mark.parametrize(
    "text",
    [
        "spec: {nodeSelector: {kubernetes.io/arch: amd64}, terminationGracePeriodSeconds: 30}",
        "spec: {hostNetwork: false, priorityClassName: '', schedulerName: default-scheduler}",
        "spec: {tolerations: [], affinity: {nodeAffinity: {}}, dnsPolicy: null}",
        "[spec: {securityContext: {fsGroup: 1}}, spec: {securityContext: {$patch: delete}}]",
        "metadata:\nspec:\n  nodeSelector:\n    # disk: ssd\n  tolerations:",
        "[spec: {hostPID: true}, spec: {hostPID: null}]",
    ],
)
def test_a_patch_that_changes_no_meaning_is_no_change(text):
    result = plan(pod(text))
    assert (result.owned, result.changed, result.memory) == ({}, False, None)


def test_config_text_takes_its_fields_type():
    text = """
        metadata: {labels: {a: on, b: 1.10, c: true, d: 5, e: 007}}
        spec: {tolerations: [{key: a, value: No, tolerationSeconds: 30.0}]}
    """
    labels = {"a": "on", "b": "1.10", "c": "true", "d": "5", "e": "007"}
    assert plan(pod(text, True)).owned == {
        "metadata": {"labels": labels},
        "spec": {"tolerations": [{"key": "a", "value": "No", "tolerationSeconds": 30}]},
    }
    owned = plan(container("securityContext: {readOnlyRootFilesystem: Yes}", True)).owned
    assert owned["spec"]["containers"][0]["securityContext"] == {"readOnlyRootFilesystem": True}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (pod("spec: {nodeSelectr: {a: b}}"), "spec.nodeSelectr; did you mean nodeSelector?"),
        (pod("spec: {node_selector: null}"), "did you mean nodeSelector?"),
        (pod("spec: {tolerations: [efect: x]}"), "spec.tolerations[0].efect; did you mean effect?"),
        (
            pod("spec: {affinity: {nodeAffinity: {requiredDuringScheduling: {}}}}"),
            "did you mean requiredDuringSchedulingIgnoredDuringExecution?",
        ),
        (
            pod(f"spec: {{affinity: {{podAntiAffinity: {{{PREFERRED}: [topologyKey: a]}}}}}}"),
            "[0].topologyKey; it belongs under podAffinityTerm",
        ),
        (
            pod("spec: {affinity: {podAntiAffinity: {preferredDuringScheduling: []}}}"),
            f".preferredDuringScheduling; did you mean {PREFERRED}?",
        ),
        (pod(r"spec:\n  priorityClassName: a"), "use real line breaks"),
        (pod("metadata: {annotations: {a: [name: b]}}"), "annotations.a is a list; quote it"),
        (pod(f"spec: {{{SPREAD}: [topologyKey: a]}}"), "[a] has no whenUnsatisfiable"),
        (pod("nodeSelector: {a: b}"), "unknown field nodeSelector; it belongs under spec"),
        (pod("labels: {a: b}"), "it belongs under metadata"),
        (pod("toleration: []"), "did you mean spec: {tolerations: ...}?"),
        (pod("spec: {template: {}}"), "start at the pod template's metadata or spec"),
        (pod("spec.priorityClassName: a"), "a key with dots is one key"),
        (pod("spec: {securityContext: {privileged: true}}"), "belongs in a container's overrides"),
        (pod("spec: {zzz: 1}", from_config=True), "unknown field spec.zzz; check its spelling"),
        (container("tolerations: []"), "it belongs in the pod's overrides"),
        (container("limits: {}"), "it belongs under resources"),
        (container("resources: {limit: {}}"), "resources.limit; did you mean limits?"),
        (container("securityContext: {Privileged: true}"), "did you mean privileged?"),
        (pod("spec: {tolerations: {key: a}}"), "spec.tolerations is a mapping; give a list"),
        (pod("spec: {tolerations: [null]}"), "spec.tolerations[0] is empty"),
        (pod("spec: {nodeSelector: disk=ssd}"), "is 'disk=ssd'; give a mapping"),
        (pod("spec: {nodeSelector: {a: true}}"), "spec.nodeSelector.a is 'True'; quote it"),
        (pod("spec: {securityContext: {fsGroup: 010}}", True), "a whole number in plain decimal"),
        (pod("spec: {hostPID: 1}"), "spec.hostPID is '1'; give true or false"),
        (pod("spec: {volumes: [emptyDir: {}]}"), "spec.volumes[0] has no name"),
        (pod("spec: {volumes: [name: a, name: a]}"), "spec.volumes lists 'a' twice"),
        (pod("spec: {volumes: [{name: a, $patch: replace}]}"), "give it an entry of its own"),
        (pod("spec: {tolerations: [{key: a, $patch: delete}]}"), "is replaced whole"),
        (pod("spec: {affinity: {$patch: remove}}"), "give replace or delete"),
        (pod("spec: {affinity: {$retainKeys: [], podAffinity: {}}}"), "must list every field"),
        (pod("spec: {$setElementOrder/containers: []}"), "unsupported directive"),
        (pod("spec: {resources: {limits: {cpu: 1}}}"), "set each container's requests and limits"),
    ],
)
def test_a_mistake_is_named_with_its_fix(overrides, message):
    assert message in refusal(overrides)


@pytest.mark.parametrize(
    ("overrides", "field"),
    [
        (pod("spec: {terminationGracePeriodSeconds: 60}"), "spec.terminationGracePeriodSeconds"),
        (pod("spec: {nodeSelector: {kubernetes.io/arch: arm64}}"), "kubernetes.io/arch"),
        (pod("spec: {nodeSelector: {$patch: replace, a: b}}"), "kubernetes.io/arch"),
        (pod("spec: {nodeSelector: null}"), "kubernetes.io/arch"),
        (pod("spec: {affinity: {$patch: delete}}"), "requiredDuring...; use nodeSelector"),
        (container("securityContext: {runAsUser: 1000}"), "securityContext.runAsUser"),
        (container("imagePullPolicy: Always"), "imagePullPolicy"),
    ],
)
def test_what_juju_would_write_back_is_refused_by_field(overrides, field):
    message = refusal(overrides, constraints={"zones": ["a"]})
    assert "Juju would write back" in message and field in message


@pytest.mark.parametrize("text", ["spec:\n affinity:", "spec:\n affinity:\n  nodeAffinity: # a"])
def test_a_bare_heading_leaves_jujus_constraints_alone(text):
    assert not plan(pod(text, True), constraints={"zones": ["a"]}).changed


def test_the_source_at_fault_is_named():
    harmless, harmful = "metadata: {labels: {a: b}}", "spec: {nodeSelector: null}"
    assert refusal(pod(harmful) + pod(harmless, True)).startswith("pod_overrides:")
    assert refusal(pod(harmless) + pod(harmful, True)).startswith("pod-overrides:")


def test_an_unknown_container_is_named():
    with pytest.raises(ContainerNotFoundError, match="no container 'charm-init'"):
        plan(container("tty: true", name="charm-init"))


def test_dropping_resources_leaves_the_amounts_to_the_engine():
    result = plan(container("resources: null"), constraints={"mem": "1Gi"})
    assert (result.owned, result.changed) == ({}, False)


def test_fields_of_a_newer_kubernetes_are_left_alone():
    def newer(statefulset):
        statefulset["spec"]["template"]["spec"]["novelty"] = {"a": [{"b": ""}], "c": {}}

    result = plan(pod("spec: {priorityClassName: a}"), customize=newer)
    assert result.owned == {"spec": {"priorityClassName": "a"}}


@pytest.mark.parametrize(
    "memory", [{}, [], "", {"nodeSelector": []}, {"nodeSelector": {"a": 1}}, {"other": {}}]
)
def test_a_damaged_memory_is_refused(memory):
    with pytest.raises(Refusal, match="is damaged"):
        plan((), memory=memory)


def test_the_memory_keeps_its_released_format():
    assert plan(pod("spec: {nodeSelector: {a: b}}")).memory == {"nodeSelector": {"a": "b"}}
    assert plan(pod("spec: {priorityClassName: a}")).memory == {"nodeSelector": {}}


@st.composite
def values_of(draw, field):
    """Mostly what the field takes, so that patches get past the first check."""
    luck = draw(st.integers(0, 24))
    if luck == 24:
        return draw(st.sampled_from([None, {}, [], "x", 0, True, {"$patch": "delete"}]))
    if field.shape == "list":
        entries = draw(st.lists(values_of(field.entry), max_size=2))
        for entry in entries:
            if isinstance(entry, dict):
                entry.update({key: draw(WORDS) for key in field.apply_keys})
        return entries
    if field.shape == "map" or field.members:
        keys = st.sampled_from(sorted(field.members)) if field.members else WORDS
        value = {
            key: draw(values_of(field.member(key))) for key in draw(st.lists(keys, max_size=2))
        }
        return {**value, "$patch": "replace"} if luck == 23 else value
    return draw({"boolean": st.booleans(), "string": WORDS}.get(field.type, st.integers(0, 1)))


WORDS = st.sampled_from(["a", "", "charm-data", "/data", "\x1b[2J\n%s{0}"])
EVERYTHING = OverridePolicy(config_allow=["spec", "metadata", "container"])


@settings(max_examples=300)
@given(
    values_of(schema.TEMPLATE.member("spec")),
    values_of(schema.CONTAINER).filter(lambda patch: isinstance(patch, dict)),
    st.booleans(),
)
def test_any_patch_is_planned_or_refused_and_no_input_changes(spec, patch, from_config):
    overrides = (
        Override("pod", None, {"spec": spec}, from_config),
        Override("container", "workload", patch, from_config),
    )
    statefulset = Layout(storage=True).statefulset()
    before = copy.deepcopy((statefulset, overrides))
    try:
        result = overlay(statefulset, overrides, EVERYTHING, None)
    except Refusal as error:
        assert str(error).isprintable() and len(str(error)) <= 120
    else:
        assert result.changed == bool(json.loads(json.dumps(result.owned)))
    assert (statefulset, overrides) == before
