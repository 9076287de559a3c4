"""The pod that the StatefulSet controller makes from a template."""

from __future__ import annotations

from .._kube.objects import REVISION_LABEL, Obj, dig, name_of
from .scheduler.storage import claim_name

NEW_REVISION = "preflight"
"""Stands for the hash of a revision that does not exist yet."""


def from_template(statefulset: Obj, template: Obj, ordinal: int, revision: str | None) -> Obj:
    """Return the pod that the controller would send."""
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name_of(statefulset)}
    metadata = {
        "namespace": statefulset["metadata"]["namespace"],
        "labels": {
            **dig(template, "metadata", "labels", default={}),
            REVISION_LABEL: revision or NEW_REVISION,
        },
        "annotations": dig(template, "metadata", "annotations", default={}),
        "ownerReferences": [{**owner, "uid": statefulset["metadata"]["uid"], "controller": True}],
    }
    spec = {**template["spec"], "subdomain": statefulset["spec"].get("serviceName", "")}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    return as_ordinal(statefulset, pod, ordinal)


def as_ordinal(statefulset: Obj, pod: Obj, ordinal: int) -> Obj:
    """Give a pod the name, labels and volume claims of one replica."""
    name = f"{name_of(statefulset)}-{ordinal}"
    labels = {
        **pod["metadata"]["labels"],
        "statefulset.kubernetes.io/pod-name": name,
        "apps.kubernetes.io/pod-index": str(ordinal),
    }
    claims = {
        name_of(template): {"claimName": claim_name(template, name)}
        for template in statefulset["spec"].get("volumeClaimTemplates") or ()
    }
    volumes = [
        *({"name": key, "persistentVolumeClaim": claim} for key, claim in claims.items()),
        *(volume for volume in pod["spec"].get("volumes") or () if volume["name"] not in claims),
    ]
    metadata = {**pod["metadata"], "name": name, "labels": labels}
    return {
        **pod,
        "metadata": metadata,
        "spec": {**pod["spec"], "hostname": name, "volumes": volumes},
    }
