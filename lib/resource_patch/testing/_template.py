"""A pod template with two owners, Juju and us, under the rules of server-side apply."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from .._kube.managed_fields import JUJU, Path, we_own
from .._kube.objects import CHARM, FIELD_MANAGER, SIDES, Json
from .._overrides.leaves import NODE_SELECTOR, Leaves, assemble, flatten
from .._overrides.ownership import field_path
from .._overrides.paths import is_within, show
from ._replies import ApiRefusal


def jujus_template(app: str, containers: Iterable[str]) -> Json:
    """Return what Juju 3.6.9 deploys, less the parts that no check looks at."""

    def container(name: str, **fields: Any) -> Json:
        security = {"runAsUser": 0, "runAsGroup": 0}
        mounts = [{"name": "charm-data", "mountPath": "/charm/container"}]
        shared = {"image": name, "securityContext": security, "volumeMounts": mounts}
        return {"name": name, **shared, **fields}

    memory = {"requests": {"memory": "64Mi"}, "limits": {"memory": "1Gi"}}
    return {
        "metadata": {"labels": {"app.kubernetes.io/name": app}},
        "spec": {
            "serviceAccountName": app,
            "automountServiceAccountToken": True,
            "terminationGracePeriodSeconds": 30,
            "nodeSelector": {"kubernetes.io/arch": "amd64"},
            "volumes": [{"name": "charm-data", "emptyDir": {}}],
            "initContainers": [{"name": "charm-init", "image": "charm-init"}],
            "containers": [
                container("charm", resources=memory),
                *map(container, sorted(containers)),
            ],
        },
    }


class ManagedTemplate:
    """A template and its owners. Each write returns a new one, so a dry run can be discarded."""

    def __init__(self, jujus: Leaves, ours: Leaves) -> None:
        self._jujus = jujus
        self._ours = ours

    @classmethod
    def by_juju(cls, template: Json) -> ManagedTemplate:
        """Return a template that Juju alone has written."""
        return cls(_owned_units(template), {})

    def as_object(self) -> Json:
        """Return the template as the server would give it."""
        template = assemble({**self._jujus, **self._ours})
        for container in template["spec"]["containers"]:
            container.setdefault("resources", {})
        return template

    def applied(self, partial: Json, *, force: bool) -> ManagedTemplate:
        """Return the template with `partial` as our whole share."""
        ours = _owned_units(partial)
        contested = [path for path in ours if self._jujus.get(path, ours[path]) != ours[path]]
        if contested and not force:
            cause = {"reason": "FieldManagerConflict", "field": show(contested[0])}
            raise ApiRefusal(409, f'conflict with "{JUJU}": {cause["field"]}', [cause])
        jujus = {path: value for path, value in self._jujus.items() if path not in contested}
        return ManagedTemplate(jujus, ours)

    def constrained(self, amounts: Mapping[str, str]) -> ManagedTemplate:
        """Return the template with Juju's constraints as each workload's requests and limits."""
        names = {path[2] for path in self._jujus if path[1] == "containers"}
        workloads = [("spec", "containers", name) for name in names if name != (("name", CHARM),)]
        own = {(*each, "resources") for each in workloads}
        kept = {path: value for path, value in self._jujus.items() if path[:4] not in own}
        added: Leaves = {
            (*resources, side, resource): amount
            for resources in own
            for side in SIDES
            for resource, amount in amounts.items()
        }
        ours = {path: value for path, value in self._ours.items() if path not in added}
        return ManagedTemplate(kept | added, ours)

    def handed_back(self, patch: Any) -> ManagedTemplate:
        """Return the template after a patch of `managedFields`, which gives fields to Juju."""
        given = {p: value for p, value in self._ours.items() if not we_own(patch, field_path(p))}
        kept = {path: value for path, value in self._ours.items() if path not in given}
        return ManagedTemplate({**self._jujus, **given}, kept)

    def managed_fields(
        self, ours_besides: Iterable[Path], refreshers: Iterable[Path]
    ) -> list[Json]:
        """Return the StatefulSet's `managedFields`."""
        jujus = _fields(map(field_path, self._jujus))
        ours = _fields([*map(field_path, self._ours), *ours_besides])
        entries = [{"manager": JUJU, "operation": "Update", "fieldsV1": jujus}]
        if held := _fields(refreshers):
            entries.append({"manager": "refresh", "operation": "Update", "fieldsV1": held})
        if ours:
            entries.append({"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": ours})
        return entries


def _owned_units(template: Json) -> Leaves:
    """Return a template's leaves, with `nodeSelector` as one: it has one owner as a whole."""
    units: Leaves = {}
    for path, value in flatten(template).items():
        if is_within(path, NODE_SELECTOR):
            units.setdefault(NODE_SELECTOR, {})[path[-1]] = value
        else:
            units[path] = value
    return units


def _fields(paths: Iterable[Path]) -> Json:
    tree: Json = {}
    for path in paths:
        node = tree
        for step in path:
            if isinstance(step, str | int):
                node = node.setdefault(f"f:{step}", {})
            else:
                node = node.setdefault(f"k:{json.dumps(dict(step), sort_keys=True)}", {".": {}})
    return tree
