"""A pod's volume claims, with the volumes and classes behind them, read when first asked for."""

from __future__ import annotations

import contextlib
import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._errors import Forbidden
from ..._kube import kinds
from ..._kube.client import Api
from ..._kube.objects import Json, name_of
from .model import Pod, PodKey

if TYPE_CHECKING:
    from ..._kube import types as k8s
    from ..types import CSIStorageCapacity, PersistentVolume, PersistentVolumeClaim, StorageClass

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_MIGRATED_DRIVERS = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "azureDisk": "disk.csi.azure.com",
    "azureFile": "file.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "portworxVolume": "pxd.portworx.com",
    "vsphereVolume": "csi.vsphere.vmware.com",
}


class VolumeClaim(NamedTuple):
    """One of a pod's volume claims."""

    name: str
    manifest: PersistentVolumeClaim | None
    """The claim, or the template from which it will be made; None if it is missing."""
    exists: bool = False
    volume: PersistentVolume | None = None
    """The PersistentVolume that it is bound to, if that exists."""


class Storage:
    """Reads each object at most once, and remembers a denial too."""

    def __init__(self, api: Api, statefulset: k8s.StatefulSet) -> None:
        self._api = api
        self._statefulset = statefulset
        self._lists: dict[tuple[kinds.Kind, str | None], dict[str, Any]] = {}
        self._volumes: dict[str, PersistentVolume | None] = {}
        self._capacities: list[CSIStorageCapacity] | None = None
        self._has_read_page = False
        self._claims: dict[PodKey, list[VolumeClaim] | Forbidden] = {}

    def claims(self, pod: Pod) -> list[VolumeClaim]:
        """Return the claims that a pod mounts, generic ephemeral volumes included."""
        if pod.key not in self._claims:
            volumes = pod.spec.get("volumes") or ()
            try:
                self._claims[pod.key] = [self._claim(pod, v) for v in volumes if is_claim(v)]
            except Forbidden as error:
                self._claims[pod.key] = error
        claims = self._claims[pod.key]
        if isinstance(claims, Forbidden):
            raise claims
        return claims

    def class_of(self, claim: VolumeClaim) -> tuple[str, StorageClass | None]:
        """Return the name of the class that would provision a claim, and the class if it exists."""
        classes: dict[str, StorageClass] = self._list(kinds.STORAGE_CLASS)
        name = claim.manifest["spec"].get("storageClassName") if claim.manifest else None
        if name is None:
            every = (item["metadata"] for item in classes.values())
            defaults = [m for m in every if m.get("annotations", {}).get(_DEFAULT_CLASS) == "true"]
            name = max(defaults, key=lambda m: m["creationTimestamp"])["name"] if defaults else ""
        return name, classes.get(name)

    def has_free_volume(self, class_name: str) -> bool:
        """Report whether some PersistentVolume of that class is still to be had."""
        volumes: dict[str, PersistentVolume] = self._list(kinds.PERSISTENT_VOLUME)
        return any(
            volume["spec"].get("storageClassName", "") == class_name
            and volume["status"].get("phase") in ("Pending", "Available")
            for volume in volumes.values()
        )

    def csi_driver(self, name: str) -> Json:
        """Return the spec of a CSIDriver; an empty one if there is no such object."""
        return self._list(kinds.CSI_DRIVER).get(name, {}).get("spec", {})

    def capacities(self, class_name: str) -> list[CSIStorageCapacity]:
        """Return what drivers have published about the room for new volumes of a class."""
        if self._capacities is None:
            self._capacities = list(self._api.items(kinds.CSI_STORAGE_CAPACITY))
        return [item for item in self._capacities if item["storageClassName"] == class_name]

    def _claim(self, pod: Pod, volume: Json) -> VolumeClaim:
        if "ephemeral" in volume:
            name = f"{pod.name}-{volume['name']}"
            template = volume["ephemeral"]["volumeClaimTemplate"]
            if pod.key.is_new or pod.owner:  # The old pod's claim goes with it.
                return VolumeClaim(name, template)
        else:
            name = volume["persistentVolumeClaim"]["claimName"]
            template = self._template(pod, name)
        claims = self._list(kinds.PERSISTENT_VOLUME_CLAIM, pod.key.namespace)
        if name not in claims:
            return VolumeClaim(name, template)
        return VolumeClaim(
            name, claims[name], True, self._volume(claims[name]["spec"].get("volumeName"))
        )

    def _template(self, pod: Pod, claim: str) -> Any:
        owner = self._statefulset if pod.key.is_new else pod.owner
        templates = owner["spec"].get("volumeClaimTemplates", []) if owner else []
        return next((item for item in templates if claim_name(item, pod.name) == claim), None)

    def _volume(self, name: str | None) -> PersistentVolume | None:
        if name and name not in self._volumes and self._is_worth_a_page():
            self._read_page()
        if name and name not in self._volumes:
            self._volumes[name] = self._api.find(kinds.PERSISTENT_VOLUME, name)
        return self._volumes.get(name or "")

    def _is_worth_a_page(self) -> bool:
        spec = self._statefulset["spec"]
        expected = len(spec.get("volumeClaimTemplates") or ()) * spec.get("replicas", 1)
        return not self._has_read_page and (expected > 1 or bool(self._volumes))

    def _read_page(self) -> None:
        """Read one page of volumes, usually all of them, to save a request for each."""
        self._has_read_page = True
        with contextlib.suppress(Forbidden):
            volumes = self._api.items(kinds.PERSISTENT_VOLUME, patient=False)
            page = itertools.islice(volumes, self._api.page_size)
            self._volumes.update((name_of(volume), volume) for volume in page)

    def _list(self, kind: kinds.Kind, namespace: str | None = None) -> dict[str, Any]:
        if (kind, namespace) not in self._lists:
            items = self._api.items(kind, namespace)
            self._lists[kind, namespace] = {name_of(item): item for item in items}
        return self._lists[kind, namespace]


def claim_name(template: Json, pod_name: str) -> str:
    """Return the name of the claim that the controller makes from a template for a replica."""
    return f"{template['metadata']['name']}-{pod_name}"


def claim_names(pod: k8s.Pod) -> list[str]:
    """Return the names of the claims that a pod mounts."""
    return [
        volume.get("persistentVolumeClaim", {}).get("claimName")
        or f"{name_of(pod)}-{volume['name']}"
        for volume in filter(is_claim, pod["spec"].get("volumes", ()))
    ]


def driver_of(volume: PersistentVolume) -> str:
    """Return the CSI driver that attaches a volume, or an empty string."""
    migrated = (driver for source, driver in _MIGRATED_DRIVERS.items() if source in volume["spec"])
    return volume["spec"].get("csi", {}).get("driver") or next(migrated, "")


def is_claim(volume: Json) -> bool:
    """Report whether a pod's volume is backed by a claim."""
    return "persistentVolumeClaim" in volume or "ephemeral" in volume
