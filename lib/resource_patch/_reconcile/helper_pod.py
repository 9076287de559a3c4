"""A pod that works for an application and is no unit of it: the guard, or a placeholder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._kube.objects import (
    APPLICATION_LABEL,
    CHARM,
    ROLE_LABEL,
    Json,
    name_of,
    named,
    owner_reference,
)

if TYPE_CHECKING:
    from .._kube import types as k8s

_NOBODY = 65534


def job_name(application: str, role: str, unique: str) -> str:
    """Return a name for a helper's Job. It goes into a label, which holds 63 characters."""
    return f"{application[:40].rstrip('-')}-{role}-{unique}"


def metadata(statefulset: k8s.StatefulSet, role: str, name: str) -> Json:
    """Return metadata that makes an object go with the StatefulSet, and no Service select it."""
    return {
        "name": name,
        "labels": {
            APPLICATION_LABEL: name_of(statefulset),
            ROLE_LABEL: role,
            # Juju's webhook would add the label by which it counts units.
            "model.juju.is/disable-webhook": "true",
            # A service mesh's sidecar would take room, and keep the pod from ending.
            "sidecar.istio.io/inject": "false",
        },
        "annotations": {
            "linkerd.io/inject": "disabled",
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "karpenter.sh/do-not-disrupt": "true",
        },
        "ownerReferences": [owner_reference(statefulset)],
    }


def pod_spec(
    template: k8s.Pod | k8s.PodTemplate, role: str, command: Sequence[str], resources: Json
) -> Json:
    """Return the spec of a pod that runs the charm's image, at Pod Security level `restricted`."""
    spec = template["spec"]
    charm = named(spec["containers"], CHARM) or spec["containers"][0]
    container = {
        "name": role,
        "image": charm.get("image"),
        "imagePullPolicy": "IfNotPresent",
        "command": list(command),
        "resources": resources,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }
    return {
        "containers": [container],
        "imagePullSecrets": spec.get("imagePullSecrets", []),
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 0,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "runAsGroup": _NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
