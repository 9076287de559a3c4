"""What config may not gain by itself, and what becomes of such a value from an older library."""

import contextlib
import json
from unittest import mock

import ops
import pytest
from ops import testing

from resource_patch import OverridePolicy, ResourcePatch
from resource_patch._cli.check.proposal import propose
from resource_patch._errors import Refusal
from resource_patch._overrides import privilege, size
from resource_patch._reconcile.plan import make_plan
from resource_patch._reconcile.snapshot import Snapshot
from resource_patch.testing import FakeCluster

from .templates import container, plan, pod, refusal

ROLE = "node-role.kubernetes.io"
MASTER = f"{{key: {ROLE}/master, effect: NoSchedule}}"
CRITICAL = "spec: {priorityClassName: system-node-critical}"
TOO_LARGE = "and only 65536 can be stored"


def tolerating(*tolerations):
    return f"spec: {{tolerations: [{', '.join(tolerations)}]}}"


def annotating(**annotations):
    return json.dumps({"metadata": {"annotations": annotations}}, ensure_ascii=False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CRITICAL, "class 'system-node-critical'"),
        ("spec: {priorityClassName: system-cluster-critical}", "class 'system-cluster-critical'"),
        (tolerating("operator: Exists"), "every taint"),
        (tolerating("{key: '', operator: Exists}"), "every taint"),
        (tolerating("{key: null, operator: Exists, effect: NoSchedule}"), "every taint"),
        (tolerating("key: a", "{operator: Exists, effect: NoExecute}"), "every taint"),
        (tolerating("$patch: replace", "<<: {operator: Exists}"), "every taint"),
        (tolerating(f"{{key: {ROLE}/control-plane, operator: Exists}}"), "/control-plane"),
        (tolerating(f"{{key: {ROLE}/controlplane, value: 'true'}}"), "/controlplane"),
        (tolerating(f"key: {ROLE}/etcd"), "/etcd"),
        (tolerating(MASTER), "/master"),
        (tolerating("key: CriticalAddonsOnly"), "CriticalAddonsOnly"),
    ],
)
def test_only_the_author_may_schedule_a_unit_as_a_system_pod(text, cause):
    fields = ["spec.tolerations", "spec.priorityClassName"]
    own, other = fields if "tolerations" in text else reversed(fields)
    for policy in (None, OverridePolicy(config_allow=[other])):
        message = refusal(pod(text, True), policy)
        assert message.startswith("pod-overrides: config may not") and cause in message
        assert len(message) <= 120 and not message.endswith("...")
    assert plan(pod(text, True), OverridePolicy(config_allow=[own])).changed
    assert plan(pod(text) + pod("metadata: {labels: {a: b}}", True)).changed


def test_allowing_one_system_class_allows_no_other():
    policy = OverridePolicy(config_allow=["spec.priorityClassName=system-cluster-critical"])
    assert plan(pod("spec: {priorityClassName: system-cluster-critical}", True), policy).changed
    assert "not allowed" in refusal(pod(CRITICAL, True), policy)


def test_config_may_repeat_the_authors_toleration_but_not_change_it():
    in_code = pod(tolerating(MASTER))
    assert plan(in_code + pod(tolerating(f"key: {ROLE}/worker", MASTER), True)).changed
    assert "/master" in refusal(in_code + pod(tolerating(f"key: {ROLE}/master"), True))


def test_the_limit_is_on_bytes_as_stored():
    room = size.MAX_BYTES - len('{"metadata":{"annotations":{"a":""}}}')
    largest = "é" * (room // 2) + "x" * (room % 2)
    assert plan(pod(annotating(a=largest), True)).changed
    assert refusal(pod(annotating(a=largest + "x"), True)) == (
        f"pod-overrides: overrides total 65537 bytes, {TOO_LARGE}; shorten metadata.annotations.a"
    )
    assert TOO_LARGE in refusal(pod(r'metadata: {annotations: {a: "%s"}}' % (r"\a" * 11_000), True))


def test_all_overrides_count_together():
    in_code = container(f"workingDir: {'x' * 30_000}")
    message = refusal(in_code + pod(annotating(a="x" * 40_000), True))
    assert message.startswith("pod-overrides:") and TOO_LARGE in message


def test_selector_keys_count_twice():
    keys = {f"key-{number}": "x" * 60 for number in range(600)}
    assert plan(pod(json.dumps({"metadata": {"labels": keys}}), True)).changed
    assert TOO_LARGE in refusal(pod(json.dumps({"spec": {"nodeSelector": keys}}), True))


class Charm(ops.CharmBase):
    def __init__(self, framework):
        super().__init__(framework)
        self.resources = ResourcePatch.from_config(self, "workload")
        framework.observe(self.on.collect_unit_status, self.collect)

    def collect(self, event):
        event.add_status(self.resources.get_status())


def configure(pod_overrides, **others):
    config = {"pod-overrides": pod_overrides, **others}
    context = testing.Context(
        Charm,
        meta={"name": "demo", "containers": {"workload": {}}},
        config={"options": {name: {"type": "string"} for name in config}},
    )
    return context.run(context.on.config_changed(), testing.State(config=config)).unit_status


@pytest.fixture
def cluster():
    critical = {"kind": "PriorityClass", "metadata": {"name": "system-node-critical"}, "value": 1}
    with FakeCluster(objects=[critical], deployed=False) as cluster:
        yield cluster


@contextlib.contextmanager
def older_library():
    with (
        mock.patch.object(privilege, "scheduling_gains", return_value=()),
        mock.patch.object(size, "faults", return_value=()),
    ):
        yield


def test_a_value_that_cannot_be_stored_is_blocked(cluster):
    status = configure(annotating(a="é" * 60_000))
    assert status.name == "blocked" and f"120037 bytes, {TOO_LARGE}" in status.message
    assert cluster.restarts == 0


def test_amounts_in_an_override_are_bounded_too(cluster):
    limits = {f"example.com/device-{number}": 1 for number in range(400)}
    status = configure("", **{"container-overrides": json.dumps({"resources": {"limits": limits}})})
    assert status.name == "blocked" and "only 8192 can be stored" in status.message


@pytest.mark.parametrize(
    ("old", "worse"),
    [
        (CRITICAL, "spec: {priorityClassName: system-cluster-critical}"),
        (tolerating("{operator: Exists, effect: NoSchedule}"), tolerating("operator: Exists")),
        (tolerating(MASTER), tolerating(MASTER, f"key: {ROLE}/control-plane")),
        (annotating(a="é" * 60_000), annotating(a="è" * 60_000)),
        (
            annotating(a="é" * 17_000, b="é" * 17_000),
            annotating(a="é" * 17_000, b="é" * 17_000, c="é" * 17_000),
        ),
    ],
    ids=["priority", "every taint", "control plane", "one large value", "several large values"],
)
def test_an_old_value_stays_blocks_nothing_and_can_be_unset(cluster, old, worse):
    options = {"memory": "1Gi"}
    assert configure("", **options) == ops.ActiveStatus()
    original = cluster.template
    with older_library():
        assert configure(old, **options) == ops.ActiveStatus()
    before = cluster.template
    assert configure(old, **options) == ops.ActiveStatus()
    assert configure(worse, **options).name == "blocked"
    assert cluster.template == before != original

    live = Snapshot(cluster._statefulset().as_object(), [])
    assert make_plan(live, propose(live, {"memory": "2Gi"}).desired).changed_slots
    with pytest.raises(Refusal):
        make_plan(live, propose(live, {"pod-overrides": worse}).desired)

    labelled = f"{old}\n---\nmetadata: {{labels: {{tier: db}}}}"
    assert configure(labelled, **options | {"memory": "2Gi"}) == ops.ActiveStatus()
    assert cluster.template["metadata"]["labels"]["tier"] == "db"
    assert cluster.applied()["limits"] == {"memory": "2Gi"}

    assert configure("", **options) == ops.ActiveStatus()
    assert cluster.template == original
    assert configure(old, **options).name == "blocked"
