"""A volume with zone or region labels holds its pod to nodes with the same."""

from __future__ import annotations

from collections.abc import Iterable

from ...._kube.objects import dig, name_of
from ...._reasons import Common
from ...finding import Finding
from ..model import Node
from ..plugin import Filter, Inputs
from ..storage import Claim

_CURRENT_NAMES = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


def load(inputs: Inputs) -> Filter:
    """Return the rule."""
    return Filter(lambda pod, node, _: judge(inputs.storage.claims(pod), node), reads=True)


def judge(claims: Iterable[Claim], node: Node) -> Finding | None:
    """Name a volume that is elsewhere. A node with no such label at all passes."""
    volumes = [claim.volume for claim in claims if claim.volume]
    if not volumes or not any(label in node.labels for label in _CURRENT_NAMES):
        return None
    for volume in volumes:
        for label, current_name in _CURRENT_NAMES.items():
            places = dig(volume, "metadata", "labels", label, default="").split("__")
            here = node.labels.get(label, node.labels.get(current_name))
            if all(places) and here not in places:
                cause = f"volume {name_of(volume)} is in {' or '.join(places)}, {node.name} is not"
                return Finding(Common.VERBATIM(cause=cause, way_out="add a node there"))
    return None
