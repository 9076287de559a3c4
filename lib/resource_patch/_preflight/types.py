"""The fields that we use of quotas, limit ranges and storage. Import only under `TYPE_CHECKING`."""

from typing_extensions import Required, TypedDict

from .._kube import types as k8s


class Scope(TypedDict, total=False, closed=True):
    scopeName: Required[str]
    operator: Required[str]
    values: list[str]


class ResourceQuotaSpec(TypedDict, total=False, closed=True):
    hard: k8s.ResourceList
    scopes: list[str]
    scopeSelector: dict[str, list[Scope]]


class LimitRangeItem(TypedDict, total=False, closed=True):
    type: Required[str]
    min: k8s.ResourceList
    max: k8s.ResourceList
    default: k8s.ResourceList
    defaultRequest: k8s.ResourceList
    maxLimitRequestRatio: k8s.ResourceList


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


ResourceQuota = k8s.Object[ResourceQuotaSpec, dict[str, k8s.ResourceList]]
LimitRange = k8s.Object[dict[str, list[LimitRangeItem]], None]
PersistentVolumeClaim = k8s.Object[ClaimSpec, dict[str, str]]
PersistentVolume = k8s.Object[VolumeSpec, dict[str, str]]
