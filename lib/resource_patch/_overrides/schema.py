"""The fields of a pod template. `fields.json` is generated from the API server's OpenAPI."""

from __future__ import annotations

import functools
import json
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

TABLE = pathlib.Path(__file__).with_name("fields.json")

# Defaults that OpenAPI does not list: values that the server fills in, or omits as empty.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "hostIPC": False,
        "hostNetwork": False,
        "hostPID": False,
    },
    "Container": {
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "stdin": False,
        "stdinOnce": False,
        "tty": False,
    },
    "ConfigMapVolumeSource": {"defaultMode": 0o644},
    "DownwardAPIVolumeSource": {"defaultMode": 0o644},
    "HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "ISCSIVolumeSource": {"chapAuthDiscovery": False, "chapAuthSession": False, "lun": 0},
    "ObjectFieldSelector": {"apiVersion": "v1"},
    "PersistentVolumeClaimTemplate": {"metadata": {}},
    "PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "PreferredSchedulingTerm": {"preference": {}},
    "ProjectedVolumeSource": {"defaultMode": 0o644},
    "ResourceFieldSelector": {"divisor": "0"},
    "ScaleIOVolumeSource": {"sslEnabled": False},
    "SecretVolumeSource": {"defaultMode": 0o644},
    "ServiceAccountTokenProjection": {"expirationSeconds": 3600},
}
_DEFAULTS_OF_ANY_TYPE = {"readOnly": False, "partition": 0}


class Field(NamedTuple):
    """What one field holds: a value of `type`, or a list or a map of such values."""

    type: str
    """The name of an object's type, or string, integer, boolean, quantity, port or unknown."""
    shape: Literal["one", "list", "map"] = "one"
    merge_key: str | None = None
    """How a strategic merge matches a list's entries; without it, the list is replaced."""
    apply_keys: Sequence[str] = ()
    """How a server-side apply tells a list's entries apart; without them, it has one owner."""
    atomic: bool = False
    """Whether a map or an object has one owner as a whole."""
    default: Any = None

    @property
    def entry(self) -> Field:
        """What each entry of this list or map holds."""
        return Field(self.type)

    @property
    def members(self) -> Mapping[str, Field]:
        """The fields of this object; none for anything else."""
        return _members(self.type) if self.shape == "one" else {}

    def member(self, key: str) -> Field:
        """Return what a key of this map or object holds. A newer server may know more keys."""
        return self.entry if self.shape == "map" else self.members.get(key, _UNKNOWN)


TEMPLATE = Field("PodTemplateSpec")
CONTAINER = Field("Container")
_UNKNOWN = Field("unknown")


@functools.cache
def _table() -> dict[str, dict[str, dict[str, Any]]]:
    return json.loads(TABLE.read_bytes())


@functools.cache
def _members(type_name: str) -> dict[str, Field]:
    defaults = _DEFAULTS_OF_ANY_TYPE | _DEFAULTS.get(type_name, {})
    return {
        key: Field(**description)._replace(default=description.get("default", defaults.get(key)))
        for key, description in _table().get(type_name, {}).items()
    }
