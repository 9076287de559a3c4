"""The Secrets and ConfigMaps without which the kubelet cannot start the pod."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._errors import Forbidden
from ..._kube.client import Api, path
from ..._kube.objects import Obj, dig, name_of
from ..._kube.pod_totals import all_containers
from ..._reasons import Common
from ..change import Change
from ..finding import Finding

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
        try:
            where = path("v1", f"{kind.lower()}s", name, namespace=change.namespace)
            # A pod may refer to a name that no object can have, and that no URL would reach.
            found = api.find(where) if _OBJECT_NAME.fullmatch(name) else None
        except Forbidden as error:
            yield Finding.denied(error)
            continue
        if found is None:
            yield Finding(
                Common.VERBATIM(cause=f"{kind} {name} does not exist", way_out="create it first")
            )
        elif absent := keys.difference(found.get("data") or (), found.get("binaryData") or ()):
            yield Finding(
                Common.VERBATIM(
                    cause=f"{kind} {name} has no key {min(absent)}", way_out="add it first"
                )
            )


def _references(template: Obj) -> Iterator[Reference]:
    for volume in template["spec"].get("volumes") or ():
        for source in (volume, *dig(volume, "projected", "sources", default=())):
            yield from _required(source, "secret", "configMap")
    for container in all_containers(template):
        for source in container.get("envFrom") or ():
            yield from _required(source, "secretRef", "configMapRef")
        for variable in container.get("env") or ():
            yield from _required(variable.get("valueFrom") or {}, "secretKeyRef", "configMapKeyRef")


def _required(source: Obj, secret_field: str, config_map_field: str) -> Iterator[Reference]:
    for kind, field in (("Secret", secret_field), ("ConfigMap", config_map_field)):
        reference = dig(source, field, default={})
        name = reference.get("secretName") or reference.get("name")
        if name and not reference.get("optional"):
            entries = (reference, *(reference.get("items") or ()))
            yield kind, name, frozenset(entry["key"] for entry in entries if "key" in entry)
