"""What a filter plugin is. The plugins themselves are listed in `plugins.PLUGINS`."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from ..._errors import Forbidden, NotFound, Unavailable
from ..._kube import kinds
from ..._kube.client import Api
from ..._reasons import Code
from ..finding import Finding
from .model import Node, Pod

if TYPE_CHECKING:
    from ..._kube import types as k8s
    from ..._kube.selectors import Namespaces, Term
    from .node_usage import NodeUsage
    from .storage import Storage

_T = TypeVar("_T")


class Inputs(NamedTuple):
    """What a plugin is loaded from."""

    api: Api
    new: Sequence[Pod]
    """Our new pods as admitted, in the rollout's order. There is at least one."""
    old: Sequence[Pod]
    """Our live pods."""
    waiting: Sequence[Pod]
    """Other pods that are waiting for a node; not known yet when a fixed plugin is loaded."""
    storage: Storage
    namespaces: Namespaces
    shared: dict[str, Any]
    """What `once` has read during this check."""

    @property
    def incoming(self) -> tuple[Pod, ...]:
        """Every pod that may yet be given a node."""
        return (*self.new, *self.waiting)

    def once(self, key: str, read: Callable[[], _T]) -> _T:
        """Read something at most once, although a check may load its plugins for two views."""
        if key not in self.shared:
            self.shared[key] = read()
        return self.shared[key]


@dataclasses.dataclass
class Filter:
    """A plugin, loaded for one rollout. The fields after `filter_node` keep the check cheap."""

    filter_node: Callable[[Pod, Node, NodeUsage], Finding | None]
    """A pure function. It is also asked about our pods with other amounts, under the same `key`."""
    marks: Callable[[k8s.Pod], Iterable[Hashable]] | None = None
    """What `NodeUsage` is to count, node by node, for a pod that is on one. Never a string."""
    related: Sequence[Term] = ()
    """Selects the pods that matter to ours although they are on other nodes."""
    topology: set[str] = dataclasses.field(default_factory=set[str])
    """The node labels through which a pod on one node bears on another node."""
    spreads: bool = False
    """Whether it matters which domain a pod lands in even where each domain is one node.

    If the plugin is `local` too, it must pass a node on which no pod has left a mark.
    """
    twin: Callable[[Node, Sequence[Pod]], Hashable] | None = None
    """Equal for nodes that these pods cannot tell apart, their room, marks and `topology` aside.

    Leave it out only if each of our pods uses up exactly one place on its node, whichever it is.
    """
    places: Callable[[Pod, Node, NodeUsage], int] | None = None
    """How many such pods the node can take, for a plugin that counts something without marks."""
    local: bool = True
    """Whether a placement can close no node but its own, `topology` aside."""
    aborts: bool = False
    """Whether `filter_node` may give a fatal finding, so that every node has to be asked."""
    binds_others: bool = True
    """Whether `filter_node` may also be asked if a waiting pod could land on a node."""
    reads: bool = False
    """Whether asking about a waiting pod costs requests, so that it is done only if it matters."""


class Plugin(NamedTuple):
    """One entry of the ordered list."""

    name: str
    stage: Literal["fixed", "shared", "kubelet"]
    """A fixed plugin looks at the pod and the node alone, and never at amounts. A shared plugin
    also looks at the pods on the nodes. The scheduler does not know what a kubelet will reject,
    so one rejection among the nodes that it could pick refuses the change.
    """
    load: Callable[[Inputs], Filter | None]
    """Reads what the plugin needs, or returns None if it has nothing to say about these pods.

    A `Forbidden` from it makes every node a doubt; other faults end the check.
    """
    passing: Code | None = None
    """Describes the nodes that pass, to follow "fits no node"."""
    selects: bool = False
    """Whether it picks the nodes meant for the pod. One that it rejects is a poor nearest miss."""


def stateless(filter_node: Callable[[Pod, Node], Finding | None]) -> Callable[[Inputs], Filter]:
    """Return the `load` of a plugin that needs only the pod and the node."""
    return lambda _: Filter(lambda pod, node, _: filter_node(pod, node))


def first_served(api: Api, *versions: kinds.Kind) -> Iterator[Any] | None:
    """List a kind under the first of these versions that the cluster serves, if it serves one."""
    for kind in versions:
        listing = api.items(kind, patient=False)
        try:
            return itertools.chain(list(itertools.islice(listing, 1)), listing)
        except Forbidden:  # RBAC answers before the server looks for the kind.
            if api.serves(kind):
                return api.items(kind)
        except NotFound as error:
            if not error.is_missing_api:  # A gateway's 404 must not switch a plugin off.
                raise Unavailable(f"HTTP 404: {error}", error.status) from error
    return None
