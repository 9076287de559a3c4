"""The kinds of object that we read or write."""

from __future__ import annotations

from typing import NamedTuple


class Kind(NamedTuple):
    """A resource of the Kubernetes API."""

    api_version: str
    plural: str
    subresource: str = ""


CONTROLLER_REVISION = Kind("apps/v1", "controllerrevisions")
CONFIG_MAP = Kind("v1", "configmaps")
EVENT = Kind("v1", "events")
JOB = Kind("batch/v1", "jobs")
NODE = Kind("v1", "nodes")
NODE_POOL = Kind("karpenter.sh/v1", "nodepools")
POD = Kind("v1", "pods")
POD_RESIZE = Kind("v1", "pods", "resize")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "priorityclasses")
RESOURCE_QUOTA = Kind("v1", "resourcequotas")
STATEFULSET = Kind("apps/v1", "statefulsets")
SUBJECT_ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "subjectaccessreviews")
