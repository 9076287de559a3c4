"""Would the scheduler place every replica? Reads more of the cluster only while that is open."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._kube.client import Api
from ..._kube.objects import REVISION_LABEL, name_of
from ..._kube.selectors import Namespaces
from ..change import Change
from ..rollout_order import Step, is_no_worse_off
from .filters import View, is_open
from .model import HOSTNAME, Pod
from .plugin import Inputs
from .plugins import VOLUME_PLUGINS, node_resources
from .read_cluster import ClusterReader
from .simulate import Result, Unschedulable, simulate
from .storage import Storage


class Simulation(NamedTuple):
    """A simulation's result, with the view that it ran on."""

    view: View
    steps: Sequence[Step]
    result: Result


class Scheduling:
    """Answers for one rollout, at whatever amounts; what it has read it does not read again."""

    def __init__(
        self, api: Api, change: Change, steps: Sequence[Step], staying: Sequence[Pod]
    ) -> None:
        self._api = api
        old = [step.old for step in steps if step.old]
        leaving = [step.leaving for step in steps if step.leaving]
        inputs = Inputs(
            api,
            new=[step.new for step in steps],
            old=[*old, *staying],
            waiting=[step.old for step in steps if step.old and step.was_pending],
            storage=Storage(api, change.statefulset),
            namespaces=Namespaces(api),
            shared={},
        )
        self._reader = ClusterReader(
            inputs, [name_of(pod) for pod in change.pods], [*leaving, *staying]
        )
        self._homes = {pod.node for pod in leaving}
        # Only a listing of all pods would show whose anti-affinity selects a label that is new.
        self._same_labels = all(
            step.leaving.labels.get(key) == value
            for step in steps
            for key, value in step.new.labels.items()
            if step.leaving and key != REVISION_LABEL
        )
        self._near: View | None = None
        self._whole: View | None = None

    @property
    def is_blind(self) -> bool:
        """Whether we were denied the pods."""
        return self._whole is not None and self._whole.usage.scope == "none"

    def beyond_any_node(self, steps: Sequence[Step]) -> Simulation | None:
        """Find a replica that no node could take even if it were empty. Lists no pods."""
        nodes = self._reader.nodes
        if len(steps) == 1:
            nodes.read(self._homes)
            if self._without_node(steps) is None:
                return None
        nodes.read_all()
        step = self._without_node(steps)
        if step is None:
            return None
        alone = [Step(step.new, None)]
        return Simulation(self._reader.empty(), alone, Result(Unschedulable((), 0)))

    def is_held_back_by_volume(self, pod: Pod) -> bool:
        """Report whether a pod has a node, and only its volumes keep it from one large enough."""
        view = self._reader.empty()
        found = [(node, view.fixed.assess(pod, node)) for node in view.usage.nodes.values()]
        return any(is_open(rejection) for _, rejection in found) and any(
            rejection
            and rejection.plugin.name in VOLUME_PLUGINS
            and node_resources.places(pod, node, view.usage)
            for node, rejection in found
        )

    def _without_node(self, steps: Sequence[Step]) -> Step | None:
        view = self._reader.empty()
        for index, step in enumerate(steps):
            self._api.check_time()
            if not any(is_open(view.assess(step.new, node)) for node in view.usage.nodes.values()):
                return None if is_no_worse_off(steps, index) else step
        return None

    def play(
        self, steps: Sequence[Step], *, whole: bool = False, quick: bool = False
    ) -> Simulation:
        """Simulate on the cheapest view that shows a fit, or else on the whole cluster."""
        if not whole and self._whole is None and self._homes and self._same_labels:
            for view in self._near_views(steps):
                result = simulate(view, steps, self._api.check_time, quick=True)
                if result.failure is None and result.left_pending is None:
                    return Simulation(view, steps, result)
        if self._whole is None:
            near = self._near  # In a small cluster its first page of pods was all of them.
            is_all = near and near.usage.scope != "near"
            self._whole = self._with_all_nodes(near) if near and is_all else self._reader.whole()
        result = simulate(self._whole, steps, self._api.check_time, quick=quick)
        return Simulation(self._whole, steps, result)

    def _near_views(self, steps: Sequence[Step]) -> Iterator[View]:
        nodes = self._reader.nodes
        nodes.read(self._homes)
        view = self._near = self._near or self._reader.near(self._homes)
        # With a choice of node, or a node that may object too late, every node matters.
        if len(steps) == 1 and not view.any_node_can_strand and not nodes.complete:
            self._read_related_nodes(view)
            yield view
        if view.usage.scope == "near":
            yield self._with_all_nodes(view)

    def _read_related_nodes(self, view: View) -> None:
        """Read the nodes from which another pod could bear on ours."""
        usage, nodes = view.usage, self._reader.nodes
        marked = [pod for pod in view.waiting if usage.marks_of(pod)]
        if any(item.filter.topology - {HOSTNAME} or not item.filter.local for item in view.shared):
            if marked:
                nodes.read_all()
            nodes.read({name for mark in usage.marks() for name in usage.by_node(mark)})
        usage.has_all_nodes = nodes.complete
        usage.memo.clear()

    def _with_all_nodes(self, view: View) -> View:
        self._reader.nodes.read_all()
        view.usage.has_all_nodes = True
        view.usage.memo.clear()
        return view
