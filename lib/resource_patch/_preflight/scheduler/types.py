"""The fields of the storage objects that we use. Import this only under `TYPE_CHECKING`."""

from typing_extensions import Required, TypedDict

from ..._kube import types as k8s


class ClaimSpec(TypedDict, total=False, closed=True):
    resources: k8s.ResourceRequirements
    accessModes: list[str]
    storageClassName: str
    volumeName: str


class VolumeSpec(TypedDict, total=False, closed=True):
    csi: dict[str, str]
    nodeAffinity: dict[str, k8s.NodeSelector]
    storageClassName: str


class StorageClass(TypedDict, total=False, closed=True):
    metadata: Required[k8s.ObjectMeta]
    provisioner: Required[str]
    volumeBindingMode: str
    allowedTopologies: list[dict[str, list[k8s.SelectorRequirement]]]


class CSIStorageCapacity(TypedDict, total=False, closed=True):
    storageClassName: Required[str]
    nodeTopology: k8s.LabelSelector
    capacity: str
    maximumVolumeSize: str


PersistentVolumeClaim = k8s.Object[ClaimSpec, dict[str, str]]
PersistentVolume = k8s.Object[VolumeSpec, dict[str, str]]
