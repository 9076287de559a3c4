"""Write Kubernetes Events. The guard runs this too, so it uses only the standard library."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from .._kube import types as k8s
    from .._kube.objects import Json

logger = logging.getLogger(__name__)


class Requests(Protocol):
    """The methods of `Api` that the guard has too."""

    def get(self, path: str, params: Mapping[str, str] = ...) -> Json:
        """Read one object or one list."""
        ...

    def apply(self, path: str, body: Json, *, force: bool = ..., dry_run: bool = ...) -> Json:
        """Make a server-side apply as our field manager."""
        ...

    def dry_run_create(self, path: str, body: Json) -> Json:
        """Return the object as admission would store it."""
        ...


def record_event(
    api: Requests,
    statefulset: k8s.StatefulSet,
    key: str,
    reason: str,
    message: str,
    kind: str = "Normal",
) -> None:
    """Put an Event on the StatefulSet. There is one for each `key`, whoever else records it."""
    metadata = statefulset["metadata"]
    owner = {field: metadata[field] for field in ("name", "namespace", "uid")}
    name, now = f"{owner['name']}.{key}", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name},
        "involvedObject": {"apiVersion": "apps/v1", "kind": "StatefulSet", **owner},
        "source": {"component": "charm-resource-patch"},
        "type": kind,
        "reason": reason,
        "message": message[:1000],
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    }
    try:
        api.apply(f"/api/v1/namespaces/{owner['namespace']}/events/{name}", event)
    except Exception as error:  # No change may fail for the sake of its Event.
        logger.warning("could not record Event %s: %r", reason, str(error))
