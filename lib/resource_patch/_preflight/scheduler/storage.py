"""A pod's volume claims, with the volumes and classes behind them, read when first asked for."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from ..._errors import Forbidden
from ..._kube.client import PAGE_SIZE, Api, path
from ..._kube.objects import Obj, dig, name_of
from .model import Pod, PodKey

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_FEW_VOLUMES = 3


class Claim(NamedTuple):
    """One of a pod's volume claims."""

    name: str
    manifest: Obj | None
    """The claim, or the template from which it will be made; None if it is missing."""
    exists: bool = False
    volume: Obj | None = None
    """The PersistentVolume that it is bound to, if that exists."""


class Storage:
    """Reads each object at most once, and remembers a denial too."""

    def __init__(self, api: Api, statefulset: Obj) -> None:
        self._api = api
        self._statefulset = statefulset
        self._lists: dict[str, dict[str, Obj]] = {}
        self._volumes: dict[str, Obj | None] = {}
        self._has_read_page = False
        self._claims: dict[PodKey, list[Claim] | Forbidden] = {}

    def claims(self, pod: Pod) -> list[Claim]:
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

    def class_of(self, claim: Obj) -> Obj | None:
        """Return the StorageClass that would provision a claim."""
        classes = self._list(path("storage.k8s.io/v1", "storageclasses"))
        name = claim["spec"].get("storageClassName")
        if name is not None:
            return classes.get(name)
        defaults = [
            item
            for item in classes.values()
            if dig(item, "metadata", "annotations", _DEFAULT_CLASS) == "true"
        ]
        return max(defaults, key=lambda item: item["metadata"]["creationTimestamp"], default=None)

    def has_free_volume(self, class_name: str) -> bool:
        """Report whether some PersistentVolume of that class is still to be had."""
        return any(
            dig(volume, "spec", "storageClassName", default="") == class_name
            and dig(volume, "status", "phase") in ("Pending", "Available")
            for volume in self._list(path("v1", "persistentvolumes")).values()
        )

    def _claim(self, pod: Pod, volume: Obj) -> Claim:
        if "ephemeral" in volume:
            name, template = (
                f"{pod.name}-{volume['name']}",
                volume["ephemeral"]["volumeClaimTemplate"],
            )
            if pod.key.is_new:  # The old pod's claim goes with it.
                return Claim(name, template)
        else:
            name = volume["persistentVolumeClaim"]["claimName"]
            template = self._template(pod, name)
        claims = self._list(path("v1", "persistentvolumeclaims", namespace=pod.key.namespace))
        if name not in claims:
            return Claim(name, template)
        return Claim(name, claims[name], True, self._volume(claims[name]["spec"].get("volumeName")))

    def _template(self, pod: Pod, claim: str) -> Obj | None:
        templates = self._statefulset["spec"].get("volumeClaimTemplates") or ()
        ours = (
            item for item in templates if pod.key.is_new and claim_name(item, pod.name) == claim
        )
        return next(ours, None)

    def _volume(self, name: str | None) -> Obj | None:
        if name and name not in self._volumes and self._is_worth_a_page():
            self._read_page()
        if name and name not in self._volumes:
            self._volumes[name] = self._api.find(path("v1", "persistentvolumes", name))
        return self._volumes.get(name or "")

    def _is_worth_a_page(self) -> bool:
        spec = self._statefulset["spec"]
        expected = len(spec.get("volumeClaimTemplates") or ()) * spec.get("replicas", 1)
        return not self._has_read_page and max(expected, len(self._volumes) + 1) > _FEW_VOLUMES

    def _read_page(self) -> None:
        """No selector picks volumes by claim, but one page is all of them in most clusters."""
        self._has_read_page = True
        with contextlib.suppress(Forbidden):
            query = {"limit": str(PAGE_SIZE)}
            page = self._api.get(path("v1", "persistentvolumes"), query, patient=False)
            self._volumes.update((name_of(volume), volume) for volume in page.get("items") or ())

    def _list(self, collection: str) -> dict[str, Obj]:
        if collection not in self._lists:
            self._lists[collection] = {name_of(item): item for item in self._api.items(collection)}
        return self._lists[collection]


def claim_name(template: Obj, pod_name: str) -> str:
    """Return the name of the claim that the controller makes from a template for a replica."""
    return f"{name_of(template)}-{pod_name}"


def is_claim(volume: Obj) -> bool:
    """Report whether a pod's volume is backed by a claim."""
    return "persistentVolumeClaim" in volume or "ephemeral" in volume
