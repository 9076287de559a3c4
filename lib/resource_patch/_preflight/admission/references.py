"""The Secrets and ConfigMaps without which the kubelet cannot start the pod."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..._errors import Forbidden
from ..._kube import kinds
from ..._kube.client import Api
from ..._kube.objects import Json, name_of
from ..._kube.pod_totals import all_containers
from ..._reasons.kubelet import Kubelet
from ..change import Change
from ..finding import Finding

if TYPE_CHECKING:
    from ..._kube import types as k8s

_KINDS = {"Secret": kinds.SECRET, "ConfigMap": kinds.CONFIG_MAP}
_OBJECT_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")

Reference = tuple[str, str, frozenset[str]]
"""A kind, a name, and the keys that are needed of it."""


def missing_references(api: Api, change: Change) -> Iterator[Finding]:
    """Name each required object or key that is not there."""
    needed: dict[tuple[str, str], set[str]] = {}
    for kind, name, keys in _references(change.template):
        needed.setdefault((kind, name), set()).update(keys)
    # It holds the application's password, and Juju keeps it for as long as the StatefulSet.
    needed.pop(("Secret", f"{name_of(change.statefulset)}-application-config"), None)
    for (kind, name), keys in needed.items():
        # A pod may refer to a name that no object can have, and that no URL would reach.
        is_valid = _OBJECT_NAME.fullmatch(name)
        try:
            found = api.find(_KINDS[kind], name, change.namespace) if is_valid else None
        except Forbidden as error:
            yield Finding.denied(error)
            continue
        if found is None:
            yield Finding(Kubelet.NO_OBJECT(kind=kind, name=name))
        elif absent := keys.difference(found.get("data") or (), found.get("binaryData") or ()):
            yield Finding(Kubelet.NO_KEY(kind=kind, name=name, key=min(absent)))


def _references(template: k8s.PodTemplate) -> Iterator[Reference]:
    for volume in template["spec"].get("volumes") or ():
        for source in (volume, *(volume.get("projected", {}).get("sources") or ())):
            yield from _required(source, "secret", "configMap")
    for container in all_containers(template):
        for source in container.get("envFrom") or ():
            yield from _required(source, "secretRef", "configMapRef")
        for variable in container.get("env") or ():
            yield from _required(variable.get("valueFrom") or {}, "secretKeyRef", "configMapKeyRef")


def _required(source: Json, secret_field: str, config_map_field: str) -> Iterator[Reference]:
    for kind, field in (("Secret", secret_field), ("ConfigMap", config_map_field)):
        reference: Json = source.get(field, {})
        name = reference.get("secretName") or reference.get("name")
        if name and not reference.get("optional"):
            entries = (reference, *(reference.get("items") or ()))
            yield kind, name, frozenset(entry["key"] for entry in entries if "key" in entry)
