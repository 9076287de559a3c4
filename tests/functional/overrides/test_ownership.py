"""Seeded series of overrides, applied to a real StatefulSet and taken off again."""

import random

import pytest

from resource_patch._errors import Refusal
from resource_patch._overrides.overlay import overlay
from resource_patch._spec.model import Override
from tests.sandbox.client import ignoring

from . import random_patches

CONTAINERS = ["sidecar", "workload"]


class Writer:
    """The overrides' part of a hook's write, with no pre-flight in the way."""

    def __init__(self, app):
        self.app = app
        self.memory = None

    def template(self):
        return self.app.statefulset()["spec"]["template"]

    def plan(self, *overrides):
        return overlay(self.app.statefulset(), overrides, None, self.memory)

    def write(self, *overrides):
        plan = self.plan(*overrides)
        for _ in range(5):
            if not plan.hand_back:
                break
            with ignoring(409):  # The controller has written the status since.
                self.app.cluster.patch("StatefulSet", "demo", plan.hand_back, how="merge")
            plan = self.plan(*overrides)
        body = {"kind": "StatefulSet", "metadata": {"name": "demo"}}
        if plan.owned:
            body["spec"] = {"template": plan.owned}
        self.app.cluster.apply(body, "ResourcePatcher", force=plan.force)
        self.memory = plan.memory
        return plan

    def owners_of_selector(self):
        return [
            entry["manager"]
            for entry in self.app.statefulset()["metadata"]["managedFields"]
            if "f:nodeSelector" in str(entry["fieldsV1"])
        ]


@pytest.fixture
def writer(juju):
    return Writer(juju.deploy(units=0, containers=CONTAINERS, settle=False))


def pod(**spec):
    return Override("pod_overrides", None, {"spec": spec})


def random_overrides(rng):
    patches = [random_patches.pod_patch(rng) for _ in range(rng.randint(1, 3))]
    volumes = [v["name"] for patch in patches for v in patch.get("spec", {}).get("volumes", ())]
    return [
        *(Override("pod_overrides", None, patch) for patch in patches),
        *(
            Override("overrides", name, random_patches.container_patch(rng, volumes))
            for name in rng.sample(CONTAINERS, rng.randint(0, 2))
        ),
    ]


@pytest.mark.random
def test_any_series_of_overrides_settles_survives_juju_and_comes_off(writer):
    original = writer.template()
    forced = 0
    for seed in range(20):
        rng = random.Random(seed)
        for _ in range(4):
            overrides, before = random_overrides(rng), writer.template()
            plan = writer.write(*overrides)
            after = writer.template()
            assert plan.changed == (after != before), seed
            assert [c["name"] for c in after["spec"]["containers"]] == ["charm", *CONTAINERS]
            writer.app.repatch()
            assert not writer.write(*overrides).changed, seed
            assert writer.template() == after, seed
            forced += plan.force
        writer.write()
        assert writer.template() == original, seed
        writer.write()
        assert writer.template() == original, seed
        assert writer.memory is None, seed
        assert writer.owners_of_selector() == ["juju"], seed
    assert forced > 10


def test_a_new_order_of_the_same_entries_is_no_change(writer):
    secrets = [{"name": "one"}, {"name": "two"}]
    writer.write(pod(imagePullSecrets=secrets))
    before = writer.template()
    assert not writer.write(pod(imagePullSecrets=secrets[::-1])).changed
    assert writer.template() == before


def test_juju_may_change_its_own_selector_key_under_ours(writer):
    writer.write(pod(nodeSelector={"disk": "ssd"}))
    writer.app.repatch(constraints={"arch": "arm64"})
    assert not writer.write(pod(nodeSelector={"disk": "ssd"})).changed
    assert writer.template()["spec"]["nodeSelector"]["disk"] == "ssd"
    writer.write()
    writer.write()
    assert writer.template()["spec"]["nodeSelector"] == {"kubernetes.io/arch": "arm64"}
    assert writer.owners_of_selector() == ["juju"]


@pytest.mark.parametrize("taken_over", [False, True])
def test_a_selector_that_juju_never_set_goes_whole(writer, taken_over):
    def edit(selector):
        body = {"spec": {"template": {"spec": {"nodeSelector": selector}}}}
        writer.app.cluster.patch("StatefulSet", "demo", body, manager="kubectl-edit")

    edit(None)
    original = writer.template()
    writer.write(pod(nodeSelector={"disk": "ssd"}))
    if taken_over:
        edit({"rack": "a"})
        edit({"rack": None})
    writer.write()
    assert writer.template() == original
    writer.write()
    assert (writer.template(), writer.memory) == (original, None)


def test_somebody_elses_selector_key_outlives_ours(writer):
    writer.write(pod(nodeSelector={"disk": "ssd"}))
    body = {"spec": {"template": {"spec": {"nodeSelector": {"rack": "a"}}}}}
    writer.app.cluster.patch("StatefulSet", "demo", body, manager="kubectl-patch")
    writer.write()
    writer.write()
    assert writer.template()["spec"]["nodeSelector"] == {"kubernetes.io/arch": "amd64", "rack": "a"}


def test_a_value_that_another_manager_changed_is_refused_and_left_alone(writer):
    writer.write(pod(priorityClassName="high"))
    body = {"spec": {"template": {"spec": {"priorityClassName": "low"}}}}
    writer.app.cluster.patch("StatefulSet", "demo", body, manager="kubectl-edit")
    with pytest.raises(Refusal, match=r"spec\.priorityClassName is set by 'kubectl-edit'"):
        writer.plan(pod(priorityClassName="high"))
    assert not writer.write().changed
    assert writer.template()["spec"]["priorityClassName"] == "low"


def test_a_selector_that_another_manager_applies_is_never_taken(writer):
    template = {"spec": {"nodeSelector": {"kubernetes.io/arch": "amd64"}}}
    body = {"kind": "StatefulSet", "metadata": {"name": "demo"}, "spec": {"template": template}}
    writer.app.cluster.apply(body, "argocd")
    with pytest.raises(Refusal, match="argocd"):
        writer.plan(pod(nodeSelector={"disk": "ssd"}))


def test_losing_the_memory_never_loses_jujus_key(writer):
    writer.write(pod(nodeSelector={"disk": "ssd"}))
    writer.memory = None
    writer.write(pod(priorityClassName="high"))
    assert "kubernetes.io/arch" in writer.template()["spec"]["nodeSelector"]
