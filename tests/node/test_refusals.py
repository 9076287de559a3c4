"""What the real kubelet would not start is refused, and the running container is left alone."""

import json

import ops
import pytest

from .harness import juju, pods

UNSAFE_SYSCTL = {"sysctls": [{"name": "kernel.msgmax", "value": "65536"}]}


@pytest.fixture(scope="module")
def deployed(shared_cluster):
    policy = "OverridePolicy(unconfined=True, config_allow=['spec.securityContext.sysctls'])"
    return juju.deploy(shared_cluster, f"override_policy={policy}")


@pytest.fixture
def refusal(deployed):
    """A function from config to the message with which the unit is Blocked."""

    def refuse(config):
        running = deployed.identity()
        (hook,) = deployed.config(config, settle=False)
        deployed.set_config(dict.fromkeys(config))
        assert (hook.status.name, hook.writes) == ("blocked", []), hook.log
        assert deployed.fire("config-changed").status == ops.ActiveStatus()
        assert deployed.identity() == running
        assert deployed.cgroup("memory.max") == "max"
        return hook.status.message

    return refuse


def rejection(cluster, name, **fields):
    """The reason for which the kubelet rejects such a pod."""
    cluster.add_pod(name, **fields)
    failed = cluster.wait_for_pod(name, lambda pod: pod["status"]["phase"] == "Failed")
    return failed["status"]["reason"]


def test_more_memory_than_the_node_has(refusal):
    assert "fits no node" in refusal({"memory": "900Gi"})


@pytest.mark.parametrize("memory", ["4Mi", "6Mi", "8Mi", "12Mi"])
def test_a_limit_under_which_runc_starts_no_container(refusal, memory):
    message = refusal({"memory": memory})

    assert memory in message
    assert "13Mi" in message


def test_a_policy_for_groups_that_the_runtime_lacks(refusal, shared_cluster):
    context = {"supplementalGroupsPolicy": "Strict"}

    message = refusal({"pod-overrides": json.dumps({"spec": {"securityContext": context}})})

    assert "supplementalGroupsPolicy" in message
    reason = rejection(shared_cluster, "strict", securityContext=context)
    assert reason == "SupplementalGroupsPolicyNotSupported"


def test_the_label_of_another_operating_system(refusal, shared_cluster):
    labels = {"kubernetes.io/os": "windows"}

    message = refusal({"pod-overrides": json.dumps({"metadata": {"labels": labels}})})

    assert "windows" in message
    reason = rejection(shared_cluster, "windows", labels=labels)
    assert reason == "PodOSSelectorNodeLabelDoesNotMatch"


def test_an_unsafe_sysctl_is_could_not_tell(refusal, deployed):
    overrides = json.dumps({"spec": {"securityContext": UNSAFE_SYSCTL}})

    assert "kernel.msgmax" in refusal({"pod-overrides": overrides, "resource-preflight": "strict"})
    checked = deployed.command("check", f"pod-overrides={overrides}", "--format=json")
    assert json.loads(checked.stdout)["verdict"]["answer"] == "could not tell", checked.stdout


def test_a_runtime_that_the_node_has_is_not_refused(deployed, shared_cluster):
    overrides = {"spec": {"runtimeClassName": shared_cluster.add_runtime_class("runc")}}

    checked = deployed.command("check", f"pod-overrides={json.dumps(overrides)}")

    assert checked.returncode == 0, checked.stdout
    assert pods.is_ready(deployed.pod())
