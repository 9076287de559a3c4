"""The loaded rules, applied to one pod and one node."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._errors import Forbidden
from ..finding import Finding
from . import plugins
from .model import Node, Pod, PodKey
from .node_usage import NodeUsage
from .plugin import Filter, Inputs, Plugin


def _nothing(_: Inputs) -> None:
    return None


_UNREAD = Plugin("pods not read", "shared", _nothing)


class Loaded(NamedTuple):
    """A rule that has something to say about these pods."""

    rule: Plugin
    filter: Filter


class Objection(NamedTuple):
    """A miss, with the rule that it came from."""

    rule: Plugin
    miss: Finding


def load(stage: str, inputs: Inputs, *, only: str | None = None) -> list[Loaded]:
    """Load the rules of one stage in order, or just the one of that name."""
    loaded: list[Loaded] = []
    for rule in plugins.PLUGINS:
        if rule.stage == stage and only in (None, rule.name):
            try:
                found = rule.load(inputs)
            except Forbidden as error:
                found = _always(Finding.denied(error))
            if found is not None:
                loaded.append(Loaded(rule, found))
    return loaded


def _always(miss: Finding) -> Filter:
    return Filter(lambda pod, node, usage: miss)


def objections(
    loaded: Iterable[Loaded], pod: Pod, node: Node, usage: NodeUsage
) -> Iterator[Objection]:
    """Yield what each rule has against a node."""
    for rule, active in loaded:
        try:
            miss = active.judge(pod, node, usage)
        except Forbidden as error:
            miss = Finding.denied(error)
        if miss is not None:
            yield Objection(rule, miss)


def gravest(found: Iterable[Objection | None]) -> Objection | None:
    """Return the first objection that is certain, or else the first doubt."""
    doubt = None
    for objection in filter(None, found):
        if not objection.miss.doubt:
            return objection
        doubt = doubt or objection
    return doubt


def is_open(objection: Objection | None) -> bool:
    """Report whether the scheduler might pick the node."""
    return objection is None or objection.miss.doubt


class Fixed:
    """The fixed rules, whose answers hold for the whole check."""

    def __init__(self, inputs: Inputs) -> None:
        self.loaded = load("fixed", inputs)
        self._answers: dict[tuple[PodKey, str], Objection | None] = {}
        self._no_scene = NodeUsage()

    def assess(self, pod: Pod, node: Node) -> Objection | None:
        """Return what stands between a pod and a node, whoever is on it."""
        key = (pod.key, node.name)
        if key not in self._answers:
            self._answers[key] = gravest(objections(self.loaded, pod, node, self._no_scene))
        return self._answers[key]


class View(NamedTuple):
    """The cluster as far as it has been read, with the rules that apply to it."""

    usage: NodeUsage
    fixed: Fixed
    shared: Sequence[Loaded]
    kubelet: Sequence[Loaded]
    waiting: Sequence[Pod]
    nominees: Mapping[str, Sequence[Pod]]
    """By node, the waiting pods for which the scheduler keeps room there, out of our reach."""
    unread: Finding
    """The doubt about a node whose pods we do not know."""
    memo: dict[Hashable, Any]
    """What holds for every replay on this view."""

    @property
    def any_node_can_strand(self) -> bool:
        """Whether a node can strand the pod just by being among those that the scheduler tries."""
        return bool(self.kubelet) or any(item.filter.aborts for item in self.shared)

    def assess(self, pod: Pod, node: Node) -> Objection | None:
        """Return what keeps the scheduler from putting one of our pods on a node now."""
        fixed = self.fixed.assess(pod, node)
        if not is_open(fixed):
            return fixed
        shared = gravest(objections(self.shared, pod, node, self.usage))
        if node.name in self.nominees and is_open(shared):
            with self.with_nominees(node):
                shared = gravest((shared, *objections(self.shared, pod, node, self.usage)))
        found = gravest((fixed, shared)) if fixed else shared
        if found is None and not self.usage.is_surveyed(node):
            return Objection(_UNREAD, self.unread)
        return found

    def assess_with_preemption(self, pod: Pod, node: Node) -> bool:
        """Report whether evicting pods of lower priority might open a node."""
        if not pod.may_preempt or not self.usage.has_evictable(node, pod.priority):
            return False
        if not is_open(self.fixed.assess(pod, node)):
            return False
        with self.usage.evicting(node, pod.priority):
            return is_open(self.assess(pod, node))

    def with_nominees(self, node: Node) -> contextlib.ExitStack:
        """Within the block, those nominated to a node are on it, unless they landed already."""
        landed = {pod.key for pod, _ in self.usage.placed}
        stack = contextlib.ExitStack()
        for pod in self.nominees.get(node.name, ()):
            if pod.key not in landed:
                stack.enter_context(self.usage.placing(pod, node))
        return stack
