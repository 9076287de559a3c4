"""A ReadWriteOncePod claim serves one pod in the whole cluster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...._kube.objects import Obj, dig
from ...._kube.selectors import Term
from ..node_usage import Scene
from ..plugin import Filter, Inputs, Miss


class _InUse(NamedTuple):
    claim: str


def load(inputs: Inputs) -> Filter | None:
    """Return the rule, if a replica mounts such a claim."""
    namespace = inputs.new[0].key.namespace
    claims = {
        pod.key: [
            claim.name
            for claim in inputs.storage.claims(pod)
            if "ReadWriteOncePod" in dig(claim.manifest or {}, "spec", "accessModes", default=())
        ]
        for pod in inputs.new
    }
    if not any(claims.values()):
        return None

    def marks(pod: Obj) -> Iterator[_InUse]:
        if pod["metadata"]["namespace"] == namespace:
            for volume in pod["spec"].get("volumes") or ():
                name = dig(volume, "persistentVolumeClaim", "claimName")
                if any(name in names for names in claims.values()):
                    yield _InUse(name)

    return Filter(
        lambda pod, _, scene: judge(claims[pod.key], scene),
        marks,
        related=[Term((), frozenset([namespace]), None, "")],
        local=False,
        binds_others=False,
    )


def judge(claims: Iterable[str], scene: Scene) -> Miss | None:
    """Name a claim that another pod holds."""
    for claim in claims:
        if any(scene.by_node(_InUse(claim)).values()):
            return Miss(f"ReadWriteOncePod claim {claim} is another pod's", "use another claim")
    return None
