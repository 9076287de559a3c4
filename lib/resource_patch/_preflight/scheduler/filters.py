"""The loaded plugins, applied to one pod and one node."""

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._errors import Forbidden
from ..._reasons.scheduler import SchedulingDoubt
from ..finding import Finding
from . import plugins
from .model import Node, Pod, PodKey
from .node_usage import NodeUsage
from .plugin import Filter, Inputs, Plugin, stateless
from .plugins import node_resources

_UNREAD = Plugin("pods not read", "shared", stateless(lambda pod, node: None))


class Loaded(NamedTuple):
    """A plugin that has something to say about these pods."""

    plugin: Plugin
    filter: Filter


class Rejection(NamedTuple):
    """A finding, with the plugin that it came from."""

    plugin: Plugin
    finding: Finding


def load(stage: str, inputs: Inputs, *, only: str | None = None) -> list[Loaded]:
    """Load the plugins of one stage in order, or just the one of that name."""
    loaded: list[Loaded] = []
    for plugin in plugins.PLUGINS:
        if plugin.stage == stage and only in (None, plugin.name):
            try:
                found = plugin.load(inputs)
            except Forbidden as error:
                found = _always(Finding.denied(error))
            if found is not None:
                loaded.append(Loaded(plugin, found))
    return loaded


def _always(finding: Finding) -> Filter:
    return Filter(lambda pod, node, usage: finding)


def rejections(
    loaded: Iterable[Loaded], pod: Pod, node: Node, usage: NodeUsage
) -> Iterator[Rejection]:
    """Yield what each plugin has against a node."""
    for plugin, active in loaded:
        try:
            finding = active.filter_node(pod, node, usage)
        except Forbidden as error:
            finding = Finding.denied(error)
        if finding is not None:
            yield Rejection(plugin, finding)


def first_certain(found: Iterable[Rejection | None]) -> Rejection | None:
    """Return the first rejection that is certain, or else the first doubt."""
    doubt = None
    for rejection in filter(None, found):
        if not rejection.finding.doubt:
            return rejection
        doubt = doubt or rejection
    return doubt


def is_open(rejection: Rejection | None) -> bool:
    """Report whether the scheduler might pick the node."""
    return rejection is None or rejection.finding.doubt


class Fixed:
    """The fixed plugins, whose answers hold for the whole check."""

    def __init__(self, inputs: Inputs) -> None:
        self.loaded = load("fixed", inputs)
        self._answers: dict[tuple[PodKey, str], Rejection | None] = {}
        self._no_pods = NodeUsage()

    def assess(self, pod: Pod, node: Node) -> Rejection | None:
        """Return why a node rejects a pod, whatever other pods are on it."""
        key = (pod.key, node.name)
        if key not in self._answers:
            self._answers[key] = first_certain(rejections(self.loaded, pod, node, self._no_pods))
        return self._answers[key]


class View(NamedTuple):
    """The cluster as far as it has been read, with the plugins that apply to it."""

    usage: NodeUsage
    fixed: Fixed
    shared: Sequence[Loaded]
    kubelet: Sequence[Loaded]
    waiting: Sequence[Pod]
    nominees: Mapping[str, Sequence[Pod]]
    """By node, the waiting pods that are nominated to it, whose room our pods cannot take."""
    memo: dict[Hashable, Any]
    """A cache that every simulation on this view shares."""
    unread: Finding = Finding(SchedulingDoubt.PODS_NOT_READ(), doubt=True)
    """The doubt about a node whose pods we do not know."""

    @property
    def any_node_can_strand(self) -> bool:
        """Whether a node can strand the pod just by being among those that the scheduler tries."""
        return bool(self.kubelet) or any(item.filter.aborts for item in self.shared)

    @property
    def replaced(self) -> list[Pod]:
        """The pods that other rollouts are going to delete."""
        return [pod.replaces for pod in self.waiting if pod.replaces and not pod.in_place]

    def assess(self, pod: Pod, node: Node) -> Rejection | None:
        """Return what keeps the scheduler from putting one of our pods on a node now."""
        fixed = self.fixed.assess(pod, node)
        if not is_open(fixed):
            return fixed
        shared = self.assess_shared(pod, node)
        found = first_certain((fixed, shared)) if fixed else shared
        if found is None and not self.usage.is_read(node):
            return Rejection(_UNREAD, self.unread)
        return found

    def assess_shared(self, pod: Pod, node: Node) -> Rejection | None:
        """Return why a node rejects a pod, given the bound pods and those nominated to it."""
        shared = first_certain(rejections(self.shared, pod, node, self.usage))
        if node.name in self.nominees and is_open(shared):
            with self.with_nominees(node):
                return first_certain((shared, *rejections(self.shared, pod, node, self.usage)))
        return shared

    def places(self, pod: Pod, node: Node) -> int:
        """Return how many such pods a node has the resources and the attachments for."""
        counters = (node_resources.places, *filter(None, (i.filter.places for i in self.shared)))
        with self.with_nominees(node):
            try:
                return min(count(pod, node, self.usage) for count in counters)
            except Forbidden:
                return 0  # `assess` reports the denial.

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
        nominees = self.nominees.get(node.name, ())
        return self.usage.binding((pod, node) for pod in nominees if pod.key not in landed)
