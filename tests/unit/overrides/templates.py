"""Juju's StatefulSet with no cluster behind it, and overrides to lay over it."""

import pytest

from resource_patch._errors import Refusal
from resource_patch._overrides.overlay import overlay
from resource_patch._overrides.parse import read_patches
from resource_patch._spec.model import Override
from tests.sandbox.juju_layout import Layout


def pod(text, from_config=False):
    return _overrides(text, "pod-overrides" if from_config else "pod_overrides", None, from_config)


def container(text, from_config=False, name="workload"):
    return _overrides(
        text, "container-overrides" if from_config else "overrides", name, from_config
    )


def _overrides(text, source, name, from_config):
    return tuple(Override(source, name, patch, from_config) for patch in read_patches(text, source))


def non_root(statefulset):
    """What Juju sends for a charm with `charm-user: non-root` and a workload `uid`."""
    spec = statefulset["spec"]["template"]["spec"]
    for each in (*spec["containers"], *spec["initContainers"]):
        each["securityContext"] = {"runAsUser": 170, "runAsGroup": 170}


def no_user(statefulset):
    del statefulset["spec"]["template"]["spec"]["containers"][1]["securityContext"]


def plan(overrides, policy=None, memory=None, **layout):
    statefulset = Layout(storage=True, **layout).statefulset()
    return overlay(statefulset, overrides, policy, memory)


def refusal(overrides, policy=None, **layout):
    with pytest.raises(Refusal) as caught:
        plan(overrides, policy, **layout)
    return str(caught.value)
