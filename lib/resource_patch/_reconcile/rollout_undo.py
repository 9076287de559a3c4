"""Own again the fields that `kubectl rollout undo` has taken, so that config rules."""

from __future__ import annotations

import copy
import json
from typing import TYPE_CHECKING, Any, cast

from .._kube.objects import CHARM, FIELD_MANAGER, Json
from .._overrides.handover import POD_SPEC_KEYS, give, take
from . import writes
from .actions import Write
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .._kube import types as k8s

# An undo restores Juju's old values as well, and those must not become ours to remove.
_NEVER_JUJUS = (
    *("f:tolerations", "f:topologySpreadConstraints", "f:priorityClassName"),
    *("f:runtimeClassName", "f:schedulerName", "f:resourceClaims"),
)


def reclaim_fields(live: Snapshot) -> Write | None:
    """Own our fields again, if an undo has taken any."""
    for entry in live.statefulset["metadata"].get("managedFields") or ():
        # kubectl's other commands have a manager of their own, or use server-side apply.
        is_undo = (entry.get("manager"), entry.get("operation")) == ("kubectl", "Update")
        if is_undo and (patch := _reclaim(live.statefulset, entry)):
            return writes.change_owners(live, patch)
    return None


def _reclaim(statefulset: k8s.StatefulSet, undo: k8s.ManagedFieldsEntry) -> Json | None:
    """Return the JSON merge patch that moves our kind of fields from the `undo` entry to us."""
    entries = cast("list[Any]", copy.deepcopy(statefulset["metadata"].get("managedFields")))
    theirs = entries[entries.index(undo)]
    spec = theirs["fieldsV1"].get("f:spec", {}).get("f:template", {}).get("f:spec", {})
    parts = {(key,): spec[key] for key in _NEVER_JUJUS if key in spec}
    for name, container in spec.get("f:containers", {}).items():
        if name.startswith("k:") and json.loads(name[2:])["name"] != CHARM:
            keys = {"f:resources", "f:resizePolicy"} & container.keys()
            parts |= {("f:containers", name, key): container[key] for key in keys}
    for keys, part in parts.items():
        give(entries, theirs, FIELD_MANAGER, part, *POD_SPEC_KEYS, *keys)
        take(theirs["fieldsV1"], (*POD_SPEC_KEYS, *keys))
    version = statefulset["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, "managedFields": entries}} if parts else None
