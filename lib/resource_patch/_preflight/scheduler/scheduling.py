"""Would the scheduler place every replica? Reads only as much of the cluster as that takes."""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from ..._kube.client import Api
from ..._kube.objects import REVISION_LABEL, is_terminating, name_of
from ..._kube.selectors import Namespaces
from ..change import Change
from ..finding import Finding
from ..other_rollouts import OtherRollouts
from ..rollout_order import Step, is_no_worse_off, possible_orders
from .filters import View, is_open
from .model import HOSTNAME, Pod
from .plugin import Inputs
from .plugins import VOLUME_PLUGINS, node_resources
from .read_cluster import ClusterReader
from .simulate import Result, Unschedulable, effect_on_others, simulate
from .storage import Storage


class Simulation(NamedTuple):
    """A simulation's result, with the view that it ran on."""

    view: View
    steps: Sequence[Step]
    result: Result


class Scheduling:
    """Simulates one rollout, with any amounts, and reads each part of the cluster only once."""

    def __init__(
        self,
        api: Api,
        change: Change,
        steps: Sequence[Step],
        staying: Sequence[Pod],
        others: OtherRollouts,
    ) -> None:
        self._api = api
        self._change = change
        self._others = others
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
        # A unit that is being removed holds its room like anybody's terminating pod.
        units = {step.new.name for step in steps}
        ours = [
            name_of(pod) for pod in change.pods if name_of(pod) in units or not is_terminating(pod)
        ]
        occupying = [*leaving, *staying]
        self._reader = ClusterReader(inputs, ours, occupying, others.steps, change.gives_way)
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

    @property
    def free_pod_slots(self) -> dict[str, int]:
        """How many more pods each of our pods' nodes takes, where they have been counted."""
        return self._reader.free_pod_slots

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

    def simulate(
        self, steps: Sequence[Step], *, whole: bool = False, quick: bool = False
    ) -> Simulation:
        """Simulate on the cheapest view that shows a fit, or else on the whole cluster."""
        # Another rollout's pods may depend on any node that ours could land on.
        is_local = self._homes and self._same_labels and not self._others.rollouts
        if not whole and self._whole is None and is_local:
            for view in self._near_views(steps):
                simulation = self._in_every_order(view, steps, quick=True)
                if simulation.result.failure is None and simulation.result.left_pending is None:
                    return simulation
        simulation = self._in_every_order(self._whole_view(), steps, quick=quick)
        result = simulation.result
        if result.failure and not result.failure.is_doubt:
            return simulation
        return simulation._replace(result=result._replace(for_others=self.effect_on_others(steps)))

    def effect_on_others(self, steps: Sequence[Step], *, in_place: bool = False) -> Finding | None:
        """Return what these pods could do to the other StatefulSets' rollouts."""
        if not self._others.rollouts:
            return None
        owner, view = self._change.statefulset, self._whole_view()
        ours = [
            step.new.as_planned(owner, step.leaving, in_place=in_place and bool(step.leaving))
            for step in steps
        ]
        return effect_on_others(view, ours, self._others.rollouts, self._api.check_time)

    @contextlib.contextmanager
    def after_resize(self, resized: Sequence[Step], steps: Sequence[Step]) -> Generator[Simulation]:
        """Simulate some steps while, within the block, other replicas have their new size."""
        view = self._whole_view()._replace(memo={})
        with view.usage.resizing((s.leaving, s.new) for s in resized if s.leaving):
            yield self._in_every_order(view, steps, quick=False)

    def _in_every_order(self, view: View, steps: Sequence[Step], *, quick: bool) -> Simulation:
        simulations = [
            Simulation(view, order, simulate(view, order, self._api.check_time, quick=quick))
            for order in possible_orders(self._change, steps)
        ]
        failed = [
            (each.result.failure.is_doubt, each) for each in simulations if each.result.failure
        ]
        return min(failed, key=lambda entry: entry[0])[1] if failed else simulations[0]

    def _whole_view(self) -> View:
        if self._whole is None:
            near = self._near  # In a small cluster its first page of pods was all of them.
            is_all = near and near.usage.scope != "near"
            self._whole = self._with_all_nodes(near) if near and is_all else self._reader.whole()
        return self._whole

    def _near_views(self, steps: Sequence[Step]) -> Iterator[View]:
        nodes = self._reader.nodes
        nodes.read(self._homes)
        view = self._near = self._near or self._reader.near(self._homes)
        # Every node matters if there are several replicas, or if a kubelet may reject the pod.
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
