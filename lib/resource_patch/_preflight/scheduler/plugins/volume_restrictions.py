"""A ReadWriteOncePod claim serves one pod in the whole cluster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...._kube.objects import Obj, dig
from ...._kube.selectors import Term
from ...._reasons import Common
from ...finding import Finding
from ..node_usage import NodeUsage
from ..plugin import Filter, Inputs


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
        lambda pod, _, usage: judge(claims[pod.key], usage),
        marks,
        related=[Term((), frozenset([namespace]), None, "")],
        local=False,
        binds_others=False,
    )


def judge(claims: Iterable[str], usage: NodeUsage) -> Finding | None:
    """Name a claim that another pod holds."""
    for claim in claims:
        if any(usage.by_node(_InUse(claim)).values()):
            return Finding(
                Common.VERBATIM(
                    cause=f"ReadWriteOncePod claim {claim} is another pod's",
                    way_out="use another claim",
                )
            )
    return None
