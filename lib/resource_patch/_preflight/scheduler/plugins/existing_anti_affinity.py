"""Other pods' required anti-affinity keeps the pods that it selects out of their domain."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...._kube.objects import Obj
from ...._kube.selectors import Term, required_terms
from ...._reasons import Common
from ...finding import Finding
from ..model import Node, PodKey
from ..node_usage import NodeUsage
from ..plugin import Filter, Inputs


class _Repels(NamedTuple):
    term: Term
    kind: str = "repels"  # Marks are tuples, so those of two rules must differ in content.


def load(inputs: Inputs) -> Filter:
    """Return the rule. Which terms matter shows only as the pods go by."""
    against: dict[PodKey, list[Term]] = {pod.key: [] for pod in (*inputs.new, *inputs.waiting)}
    matters: dict[Term, bool] = {}

    def marks(pod: Obj) -> Iterator[_Repels]:
        for term in required_terms(pod, "podAntiAffinity"):
            if term not in matters:
                matters[term] = learn(term)
            if matters[term]:
                yield _Repels(term)

    def learn(term: Term) -> bool:
        incoming = (*inputs.new, *inputs.waiting)
        selected = [pod.key for pod in incoming if term.selects(pod.manifest, inputs.namespaces)]
        for key in selected:
            against[key].append(term)
        if ours := sum(key.is_new for key in selected):
            rule.topology.add(term.topology_key)
            if ours < len(inputs.new):  # It tells our replicas apart, so places differ.
                rule.twin = lambda node, pods: None
        return bool(selected)

    rule = Filter(lambda pod, node, usage: judge(against[pod.key], node, usage), marks)
    return rule


def judge(terms: list[Term], node: Node, usage: NodeUsage) -> Finding | None:
    """Name a term, of those that select the pod, whose holder shares a domain with the node."""
    for term in terms:
        if node.labels.get(term.topology_key) in usage.by_domain(_Repels(term), term.topology_key):
            cause = f"a pod's anti-affinity to {term.query or 'any pod'} rules out {node.name}"
            return Finding(Common.VERBATIM(cause=cause, way_out="move that pod or add a node"))
    return None
