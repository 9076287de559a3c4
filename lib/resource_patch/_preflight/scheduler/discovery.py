"""Read from APIs that a cluster need not have. `shared` keeps the answers for one check."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

from ..._errors import NotFound, Unavailable
from ..._kube import kinds
from ..._kube.client import Api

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


def first_served(api: Api, *versions: kinds.Kind) -> Iterator[Any] | None:
    """List a kind under the first of these versions that the cluster serves, if it serves one."""
    for kind in versions:
        listing = api.items(kind)
        try:
            return itertools.chain(list(itertools.islice(listing, 1)), listing)
        except NotFound as error:
            if not error.is_missing_api:  # A gateway's 404 must not switch a plugin off.
                raise Unavailable(f"HTTP 404: {error}", error.status) from error
    return None


def device_classes(inputs: Source) -> list[Any] | None:
    """Return the DeviceClasses, or None if the cluster does not serve them."""

    def read() -> list[Any] | None:
        classes = first_served(inputs.api, kinds.DEVICE_CLASS)
        return None if classes is None else list(classes)

    return once(inputs, kinds.DEVICE_CLASS.plural, read)
