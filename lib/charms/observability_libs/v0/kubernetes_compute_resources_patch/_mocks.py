"""Recognise what charms' unit tests have replaced, so that those tests reach for no cluster."""

from __future__ import annotations

import inspect
import pathlib
import sys

import lightkube
import lightkube.core.client
from lightkube.config import kubeconfig

from resource_patch._charm.coordinator import is_under_harness


def account_namespace() -> str | None:
    """Return the namespace of this pod's service account, or None outside a pod."""
    try:
        return pathlib.Path(kubeconfig.SERVICE_ACCOUNT, "namespace").read_text().strip()
    except (OSError, ValueError):
        return None


def is_client_mocked() -> bool:
    """Report whether lightkube's client would answer with mocks."""
    classes = (lightkube.Client, vars(lightkube.core.client).get("GenericSyncClient"))
    return any(hasattr(each, "mock_calls") for each in classes)


def is_unit_test() -> bool:
    """Report whether one of ops' test tools runs the charm."""
    return is_under_harness() or "scenario" in sys.modules


def member(instance: object, name: str) -> object:
    """Return a method or a property as it is stored, or whatever has been put in its place."""
    return inspect.getattr_static(instance, name, None)
