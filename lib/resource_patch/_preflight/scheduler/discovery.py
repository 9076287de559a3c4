"""Read from APIs that a cluster need not have. `shared` keeps the answers for one check."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from ..._errors import NotFound, Unavailable
from ..._kube.client import Api, path

DEVICE_GROUP = "resource.k8s.io"

_T = TypeVar("_T")


class Source(Protocol):
    """The cluster, and what one check has read from it."""

    @property
    def api(self) -> Api: ...

    @property
    def shared(self) -> dict[str, Any]: ...


def once(inputs: Source, key: str, read: Callable[[], _T]) -> _T:
    """Read something at most once, although a check may load its plugins for two views."""
    if key not in inputs.shared:
        inputs.shared[key] = read()
    return inputs.shared[key]


def versions_of(inputs: Source, group: str) -> set[str]:
    """Return the versions of an API group that the cluster serves."""
    groups = once(inputs, "/apis", lambda: inputs.api.get("/apis")["groups"])
    return {
        entry["version"] for each in groups if each["name"] == group for entry in each["versions"]
    }


def serves(inputs: Source, api: str, plural: str) -> bool:
    """Report whether a group's version has a resource."""
    return any(each["name"] == plural for each in inputs.api.get(f"/apis/{api}")["resources"])


def read_first_served(
    inputs: Source,
    group: str,
    versions: Iterable[str],
    plural: str,
    read: Callable[[Iterable[Any]], _T],
) -> _T | None:
    """Read a collection under the first of these versions that has it, if one does."""
    served = versions_of(inputs, group)
    for api in (f"{group}/{version}" for version in versions if version in served):
        try:
            return read(inputs.api.items(path(api, plural)))
        except NotFound as error:
            # A gateway's 404 must not switch a plugin off.
            if serves(inputs, api, plural):
                raise Unavailable(f"HTTP 404: {error}", error.status) from error
    return None


def device_classes(inputs: Source) -> list[Any]:
    """Return the DeviceClasses."""
    classes = path(f"{DEVICE_GROUP}/v1", "deviceclasses")
    return once(inputs, classes, lambda: list(inputs.api.items(classes)))
