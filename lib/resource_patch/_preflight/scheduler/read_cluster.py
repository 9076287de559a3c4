"""Read nodes and pods, no more of them than the question needs, and keep only totals."""

from __future__ import annotations

import collections
import contextlib
import gc
import itertools
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..._errors import Forbidden
from ..._kube import kinds
from ..._kube.client import Api, not_in
from ..._kube.objects import is_terminating, is_unscheduled
from ..._kube.selectors import Term, as_labels
from ..finding import Finding
from ..known_fields import MODELLED
from ..rollout_order import Step
from . import filters
from .filters import Fixed, View
from .model import Node, Pod
from .node_usage import NodeUsage
from .plugin import Inputs
from .plugins import node_resources
from .plugins.dra import extended
from .storage import is_claim

if TYPE_CHECKING:
    from ..._kube import types as k8s

UNFINISHED = {"status.phase": not_in(["Succeeded", "Failed"])}
"""The fields of the pods that hold room."""


def _listed_on(api: Api, node: str) -> Iterator[k8s.Pod]:
    # The API server's cache, which the scheduler reads too, indexes pods by node; etcd does not.
    # Version 0 always uses that cache but is never paged, so it is unsafe for unscheduled pods.
    fields = {"spec.nodeName": node, **UNFINISHED}
    return api.items(kinds.POD, fields=fields, not_older_than="0" if node else "1")


class Nodes:
    """The nodes that have been read so far."""

    def __init__(self, api: Api, adjust: Callable[[Node], Node] = lambda node: node) -> None:
        self._api = api
        self._adjust = adjust
        self._absent: set[str] = set()
        self.known: dict[str, Node] = {}
        self.complete = False

    def read(self, names: Collection[str]) -> None:
        """Read these nodes: one by one if they are few."""
        missing = sorted(set(names) - self.known.keys() - self._absent)
        if len(missing) > 2:
            self.read_all()
        for name in () if self.complete else missing:
            if manifest := self._api.find(kinds.NODE, name):
                self.known[name] = self._adjust(Node.of(manifest))
            else:
                self._absent.add(name)

    def read_all(self) -> None:
        """Read every node."""
        if not self.complete:
            for node in map(Node.of, self._api.items(kinds.NODE)):
                self.known[node.name] = self._adjust(node)
            self.complete = True


class Pods:
    """Lists unfinished pods. It reads one page of all pods first, which covers a small cluster."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._all: list[k8s.Pod] = []
        self._begun: Iterator[k8s.Pod] | None = None
        """The listing of all pods that `are_few` started, until `everywhere` continues it."""
        self._are_few: bool | None = None

    @property
    def are_few(self) -> bool:
        """Whether one page holds them all."""
        if self._are_few is None:
            listing = self._api.items(kinds.POD, fields=UNFINISHED)
            page = list(itertools.islice(listing, self._api.page_size))
            self._are_few = len(page) < self._api.page_size
            if self._are_few:
                self._all = page
            else:
                self._begun = itertools.chain(iter(page), listing)
        return self._are_few

    def everywhere(self) -> Iterator[k8s.Pod]:
        """Yield all of them, a page at a time."""
        if self.are_few:
            return iter(self._all)
        begun, self._begun = self._begun, None
        return begun or self._api.items(kinds.POD, fields=UNFINISHED)

    def on(self, node: str, *, only: bool = False) -> Iterable[k8s.Pod]:
        """Yield those on one node, or with an empty name those on none.

        If it is the `only` node of interest, the first page of all pods is not worth a request.
        """
        pods = self.everywhere() if not only and self.are_few else _listed_on(self._api, node)
        return (pod for pod in pods if pod["spec"].get("nodeName", "") == node)

    def selected_by(self, term: Term) -> Iterator[k8s.Pod]:
        """Yield at least those that a term selects."""
        if term.selector is not None:
            in_one = len(term.namespaces) == 1 and term.namespace_selector is None
            namespace = min(term.namespaces) if in_one else None
            labels = as_labels(term.selector)
            yield from self._api.items(kinds.POD, namespace, labels=labels, fields=UNFINISHED)


class ClusterReader:
    """Builds views of the cluster, from the cheapest to the whole."""

    def __init__(
        self,
        inputs: Inputs,
        ours: Collection[str],
        occupying: Sequence[Pod],
        planned: Sequence[Step] = (),
        gives_way: Callable[[k8s.Pod], bool] = lambda pod: False,
    ) -> None:
        """Take what is known already, so that the listings leave it out.

        Args:
            inputs: What the plugins are loaded from.
            ours: The names of our live pods.
            occupying: Those of our live pods that hold room on a node.
            planned: The steps of other StatefulSets' rollouts.
            gives_way: Tells the pods that do not count, since they are about to be deleted.
        """
        self.nodes = Nodes(inputs.api, lambda node: extended.offered(inputs, node))
        self.fixed = Fixed(inputs)
        self.free_pod_slots: dict[str, int] = {}
        self._inputs = inputs
        self._gives_way = gives_way
        self._known = {(inputs.new[0].key.namespace, name) for name in ours}
        self._known |= {step.new.key[:2] for step in planned if not step.was_pending}
        self._occupying = [*occupying, *(step.leaving for step in planned if step.leaving)]
        self._planned = [step.new for step in planned]
        self._pods = Pods(inputs.api)
        self._waiting: list[Pod] | None = None

    def empty(self) -> View:
        """Return the nodes read so far as if they were empty, under the fixed plugins and room."""
        usage = self._usage([], ())
        usage.scope = "all"
        shared = filters.load("shared", self._inputs, only=node_resources.NAME)
        return View(usage, self.fixed, shared, (), (), {}, {})

    def near(self, homes: Collection[str] | None) -> View:
        """Return a view with the pods on these nodes, those related to ours, and the waiting."""
        try:
            is_one = homes is not None and len(homes) == 1
            return self._read(homes if is_one or not self._pods.are_few else None, is_one)
        except Forbidden as error:
            return self._view([])._replace(unread=Finding.denied(error))

    def whole(self) -> View:
        """Return a view with every node and every pod."""
        self.nodes.read_all()
        return self.near(None)

    def _read(self, homes: Collection[str] | None, is_one: bool) -> View:
        # One page shows one moment, so no pod in it is both waiting and on a node.
        if self._waiting is None or (homes is None and self._pods.are_few):
            unbound = filter(is_unscheduled, self._others(self._pods.on("", only=is_one)))
            self._waiting = [
                Pod.of(_for_scheduling(pod))
                for pod in unbound
                if pod["status"].get("nominatedNodeName") or not pod["spec"].get("schedulingGates")
            ]
        view = self._view(self._waiting)
        pods = self._pods.everywhere() if homes is None else self._around(homes, view)
        with _collector_paused():
            for pod in self._others(pods):
                if pod["spec"].get("nodeName"):
                    view.usage.add_occupant(pod, may_depart=is_terminating(pod))
        view.usage.scope = "all" if homes is None else "near"
        usage, occupied = view.usage, {pod.node for pod in self._occupying}
        usage.nodes_read = frozenset(homes or ())
        self.free_pod_slots = {
            name: node.allocatable.get("pods", 0) - usage.count("pods", node)
            for name, node in usage.nodes.items()
            if name in occupied and usage.is_read(node)
        }
        return view

    def _around(self, homes: Collection[str], view: View) -> Iterator[k8s.Pod]:
        for home in sorted(homes):
            yield from self._pods.on(home, only=len(homes) == 1)
        seen: set[str] = set()
        terms = (term for item in view.shared for term in item.filter.related)
        for term in dict.fromkeys(term._replace(topology_key="") for term in terms):
            for pod in self._pods.selected_by(term):
                uid = pod["metadata"]["uid"]
                if pod["spec"].get("nodeName") not in homes and uid not in seen:
                    seen.add(uid)
                    yield pod

    def _others(self, pods: Iterable[k8s.Pod]) -> Iterator[k8s.Pod]:
        for pod in pods:
            key = pod["metadata"]["namespace"], pod["metadata"]["name"]
            if key not in self._known and not self._gives_way(pod):
                yield pod

    def _view(self, unbound: Sequence[Pod]) -> View:
        # A gated pod cannot land, but the scheduler keeps the room that it is nominated to.
        ungated = [pod for pod in unbound if not pod.spec.get("schedulingGates")]
        waiting = [*ungated, *self._planned]
        inputs = self._inputs._replace(waiting=(*self._inputs.waiting, *waiting))
        shared, kubelet = filters.load("shared", inputs), filters.load("kubelet", inputs)
        usage = self._usage([*shared, *kubelet], inputs.waiting)
        for pod in self._occupying:
            usage.add_occupant(pod.manifest)
        nominees: dict[str, list[Pod]] = collections.defaultdict(list)
        for pod in unbound:
            if pod.nominated_node and pod.priority >= inputs.new[0].priority:
                nominees[pod.nominated_node].append(pod)
        return View(usage, self.fixed, shared, kubelet, waiting, dict(nominees), {})

    def _usage(self, loaded: Iterable[filters.Loaded], waiting: Sequence[Pod]) -> NodeUsage:
        markers = [item.filter.marks for item in loaded if item.filter.marks]
        usage = NodeUsage(markers, max(pod.priority for pod in (self._inputs.new[0], *waiting)))
        usage.nodes, usage.has_all_nodes = self.nodes.known, self.nodes.complete
        return usage


@contextlib.contextmanager
def _collector_paused() -> Generator[None]:
    """Pause the garbage collector, which doubles the cost of a page although JSON has no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _for_scheduling(pod: Any) -> k8s.Pod:
    """Drop the bulk of a waiting pod, of which there may be thousands."""
    spec = {k: v for k, v in pod["spec"].items() if k in MODELLED["PodSpec"]}
    spec["volumes"] = [volume for volume in pod["spec"].get("volumes", ()) if is_claim(volume)]
    for kind in ("containers", "initContainers"):
        spec[kind] = [
            {key: value for key, value in container.items() if key in MODELLED["Container"]}
            for container in pod["spec"].get(kind, ())
        ]
    metadata = {key: pod["metadata"].get(key) for key in ("name", "namespace", "uid", "labels")}
    status = {key: value for key, value in pod["status"].items() if key != "conditions"}
    trimmed: Any = {"metadata": metadata, "spec": spec, "status": status}
    return trimmed
