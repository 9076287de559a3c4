"""The fields of the storage objects that we use. Import this only under `TYPE_CHECKING`."""

from typing_extensions import Required, TypedDict

from ..._kube import types as k8s


class ClaimSpec(TypedDict, total=False, closed=True):
    accessModes: list[str]
    storageClassName: str
    volumeName: str


class VolumeSpec(TypedDict, total=False, closed=True):
    nodeAffinity: dict[str, k8s.NodeSelector]
    storageClassName: str


class StorageClass(TypedDict, total=False, closed=True):
    metadata: Required[k8s.ObjectMeta]
    provisioner: Required[str]
    volumeBindingMode: str
    allowedTopologies: list[dict[str, list[k8s.Requirement]]]


PersistentVolumeClaim = k8s.Object[ClaimSpec, dict[str, str]]
PersistentVolume = k8s.Object[VolumeSpec, dict[str, str]]
