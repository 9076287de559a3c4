"""The pod's own required anti-affinity: no term's domain may hold a pod that it selects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...._kube.objects import Obj
from ...._kube.selectors import Term, required_terms
from ...._reasons import Common
from ...finding import Finding
from ..model import HOSTNAME, Node
from ..node_usage import NodeUsage
from ..plugin import Filter, Inputs


class _Shunned(NamedTuple):
    shunned_by: Term
    kind: str = "shunned"  # Marks are tuples, so those of two rules must differ in content.


def load(inputs: Inputs) -> Filter | None:
    """Return the rule, if any pod that is to land has such terms."""
    incoming = (*inputs.new, *inputs.waiting)
    terms = {pod.key: required_terms(pod.manifest, "podAntiAffinity") for pod in incoming}
    watched = {term for items in terms.values() for term in items}
    if not watched:
        return None

    def marks(pod: Obj) -> Iterator[_Shunned]:
        return (_Shunned(term) for term in watched if term.selects(pod, inputs.namespaces))

    ours = {term for pod in inputs.new for term in terms[pod.key]}
    return Filter(
        lambda pod, node, usage: judge(terms[pod.key], node, usage),
        marks,
        # The pods on a node are read with it, and those elsewhere are not on its host.
        related=[term for term in ours if term.topology_key != HOSTNAME],
        topology={term.topology_key for term in ours},
    )


def judge(terms: Iterable[Term], node: Node, usage: NodeUsage) -> Finding | None:
    """Name a term that is broken; a node without its topology key passes."""
    for term in terms:
        if node.labels.get(term.topology_key) in usage.by_domain(_Shunned(term), term.topology_key):
            cause = f"anti-affinity to {term.query or 'any pod'} rules out {node.name}"
            return Finding(Common.VERBATIM(cause=cause, way_out="relax it or add a node"))
    return None
