"""The cluster that hooks talk to. A test puts its own in `cluster`, and replaces nothing else."""

from __future__ import annotations

from . import transport


class Cluster:
    """The cluster that this pod runs in."""

    time_scale = 1.0
    """Multiplies every wait. It is 0 for a cluster in which nothing changes while a hook waits."""
    version: object = None
    """A test's cluster replaces this when whatever a hook has read from it is out of date."""

    def connect(self) -> transport.Transport:
        """Open a connection, or raise `ClusterError`."""
        return transport.in_cluster()

    def introduce(self, charm: object) -> None:
        """Say which charm is about to ask. A test's cluster deploys it, or raises if it cannot."""


cluster = Cluster()


def is_replaced() -> bool:
    """Report whether a test has put in a cluster of its own."""
    return type(cluster) is not Cluster


def wait_time(seconds: float) -> float:
    """Return how long to pause, or to go on polling, where a real cluster needs `seconds`."""
    return seconds * cluster.time_scale
