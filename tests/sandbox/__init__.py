"""A real Kubernetes control plane, with stand-ins for the kubelet and for Juju.

See docs/explanation/sandbox.md.
"""

from .charms import EXAMPLE, TESTER
from .client import ApiError
from .cluster import Cluster
from .hooks import HookFailed, later
from .juju import Juju
from .proxy import FAULTS, FaultProxy
from .waiting import wait_for

__all__ = [
    "EXAMPLE",
    "FAULTS",
    "TESTER",
    "ApiError",
    "Cluster",
    "FaultProxy",
    "HookFailed",
    "Juju",
    "later",
    "wait_for",
]
