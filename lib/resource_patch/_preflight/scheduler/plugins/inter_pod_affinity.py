"""Required pod affinity: each term's domain must hold a pod that matches all the terms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...._kube.objects import Obj
from ...._kube.selectors import Term, required_terms
from ...._reasons import Common
from ...finding import Finding
from ..model import Node, Pod
from ..node_usage import NodeUsage
from ..plugin import Filter, Inputs


class _Attracts(NamedTuple):
    terms: tuple[Term, ...]


def load(inputs: Inputs) -> Filter | None:
    """Return the rule, if any pod that is to land has such terms."""
    incoming = (*inputs.new, *inputs.waiting)
    terms = {pod.key: required_terms(pod.manifest, "podAffinity") for pod in incoming}
    wanted = {_Attracts(items) for items in terms.values() if items}
    if not wanted:
        return None

    def marks(pod: Obj) -> Iterator[_Attracts]:
        for mark in wanted:
            if all(term.selects(pod, inputs.namespaces) for term in mark.terms):
                yield mark

    # What selects our pods changes as the rollout goes, so it cannot be relied on to hold a rival.
    unsteady = {mark for pod in (*inputs.new, *inputs.old) for mark in marks(pod.manifest)}

    def judge_pod(pod: Pod, node: Node, usage: NodeUsage) -> Finding | None:
        mark = _Attracts(terms[pod.key])
        if not mark.terms or usage.sight == "blind":
            return None
        if not pod.key.is_new and (not usage.is_complete or mark in unsteady):
            return None
        return judge(pod, node, usage, mark)

    ours = {_Attracts(terms[pod.key]) for pod in inputs.new if terms[pod.key]}
    return Filter(
        judge_pod,
        marks,
        related=[mark.terms[0] for mark in ours],
        topology={term.topology_key for mark in ours for term in mark.terms},
        spreads=bool(ours & unsteady),
        local=not ours & unsteady,
    )


def judge(pod: Pod, node: Node, usage: NodeUsage, mark: _Attracts) -> Finding | None:
    """Name a term that is not met. The first of a group that attracts itself goes anywhere."""
    domains = [usage.by_domain(mark, term.topology_key) for term in mark.terms]
    is_first = not any(domains) and mark in usage.marks_of(pod)
    for term, occupied in zip(mark.terms, domains, strict=True):
        domain = node.labels.get(term.topology_key)
        if domain is None or not (is_first or domain in occupied):
            cause = f"pod affinity finds no pod {term.query} by {node.name}"
            return Finding(Common.VERBATIM(cause=cause, way_out="correct it or start that pod"))
    return None
