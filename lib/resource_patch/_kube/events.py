"""Kubernetes Events: when one happened, and those that we record."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from .objects import Json, seconds

if TYPE_CHECKING:
    from . import types as k8s


def first_seen(event: Json) -> float:
    """Return when an Event first happened."""
    created = event.get("metadata", {}).get("creationTimestamp")
    return seconds(event.get("firstTimestamp") or event.get("eventTime") or created)


def last_seen(event: Json) -> float:
    """Return when an Event last happened."""
    series: Json = event.get("series") or {}
    last = series.get("lastObservedTime") or event.get("lastTimestamp")
    return seconds(last) if last else first_seen(event)


def manifest(
    statefulset: k8s.StatefulSet, key: str, kind: str, reason: str, message: str, now: float
) -> Json:
    """Return an Event about a StatefulSet. There is one for each `key`, whoever records it."""
    owner = {field: statefulset["metadata"][field] for field in ("name", "namespace", "uid")}
    timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now))
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{owner['name']}.{key}"},
        "involvedObject": {"apiVersion": "apps/v1", "kind": "StatefulSet", **owner},
        "source": {"component": "charm-resource-patch"},
        "type": kind,
        "reason": reason,
        "message": message[:1000],
        "count": 1,
        "firstTimestamp": timestamp,
        "lastTimestamp": timestamp,
    }
