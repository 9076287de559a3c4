"""Two pods on one node cannot hold the same host port."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...._kube.objects import Obj
from ...._kube.pod_totals import is_sidecar
from ...._reasons import Common
from ...finding import Finding
from ..model import Node
from ..node_usage import NodeUsage
from ..plugin import Filter, Inputs

_EVERY_ADDRESS = "0.0.0.0"


class _Port(NamedTuple):
    number: int
    protocol: str
    address: str | None
    """None marks a port that is held on whichever address."""


def load(inputs: Inputs) -> Filter | None:
    """Return the rule, if any pod that is to land has a host port."""
    ports = {pod.key: list(_ports(pod.manifest)) for pod in (*inputs.new, *inputs.waiting)}
    if not any(ports.values()):
        return None
    return Filter(lambda pod, node, usage: judge(ports[pod.key], node, usage), _marks)


def judge(ports: list[_Port], node: Node, usage: NodeUsage) -> Finding | None:
    """Name the first port that is taken."""
    for port in ports:
        clashing = (None,) if port.address == _EVERY_ADDRESS else (port.address, _EVERY_ADDRESS)
        if any(usage.count(port._replace(address=address), node) for address in clashing):
            cause = f"host port {port.number}/{port.protocol} is taken on {node.name}"
            return Finding(Common.VERBATIM(cause=cause, way_out="free it or add a node"))
    return None


def _marks(pod: Obj) -> Iterator[_Port]:
    for port in _ports(pod):
        yield port
        yield port._replace(address=None)


def _ports(pod: Obj) -> Iterator[_Port]:
    spec = pod["spec"]
    for container in (*spec["containers"], *filter(is_sidecar, spec.get("initContainers") or ())):
        for port in container.get("ports") or ():
            if port.get("hostPort"):
                address = port.get("hostIP") or _EVERY_ADDRESS
                yield _Port(port["hostPort"], port.get("protocol") or "TCP", address)
