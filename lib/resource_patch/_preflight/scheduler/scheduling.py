"""Would the scheduler place every replica? Reads more of the cluster only while that is open."""

from __future__ import annotations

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
from .plugins import VOLUME_RULES, node_resources
from .read_cluster import ClusterReader
from .simulate import Result, Unschedulable, replay
from .storage import Storage


class Simulation(NamedTuple):
    """A replay's result, with the view that it was played on."""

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
        self._survey = ClusterReader(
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
        return self._whole is not None and self._whole.usage.sight == "blind"

    def beyond_any_node(self, steps: Sequence[Step]) -> Simulation | None:
        """Find a replica that no node could take even if it were empty. Lists no pods."""
        nodes = self._survey.nodes
        if len(steps) == 1:
            nodes.read(self._homes)
            if self._without_node(steps) is None:
                return None
        nodes.read_all()
        step = self._without_node(steps)
        if step is None:
            return None
        alone = [Step(step.new, None)]
        return Simulation(self._survey.empty(), alone, Result(Unschedulable((), 0)))

    def is_held_back_by_volume(self, pod: Pod) -> bool:
        """Report whether a pod has a node, and only its volumes keep it from one large enough."""
        view = self._survey.empty()
        found = [(node, view.fixed.assess(pod, node)) for node in view.usage.nodes.values()]
        return any(is_open(objection) for _, objection in found) and any(
            objection
            and objection.rule.name in VOLUME_RULES
            and node_resources.places(pod, node, view.usage)
            for node, objection in found
        )

    def _without_node(self, steps: Sequence[Step]) -> Step | None:
        view = self._survey.empty()
        for index, step in enumerate(steps):
            self._api.check_time()
            if not any(is_open(view.assess(step.new, node)) for node in view.usage.nodes.values()):
                return None if is_no_worse_off(steps, index) else step
        return None

    def play(
        self, steps: Sequence[Step], *, whole: bool = False, quick: bool = False
    ) -> Simulation:
        """Replay on the cheapest view that shows a fit, or else on the whole cluster."""
        if not whole and self._whole is None and self._homes and self._same_labels:
            for view in self._near_views(steps):
                result = replay(view, steps, self._api.check_time, quick=True)
                if result.failure is None and result.left_pending is None:
                    return Simulation(view, steps, result)
        if self._whole is None:
            self._whole = self._completed() or self._survey.whole()
        result = replay(self._whole, steps, self._api.check_time, quick=quick)
        return Simulation(self._whole, steps, result)

    def _near_views(self, steps: Sequence[Step]) -> Iterator[View]:
        nodes = self._survey.nodes
        nodes.read(self._homes)
        view = self._near = self._near or self._survey.near(self._homes)
        # With a choice of node, or a node that may object too late, every node matters.
        if len(steps) == 1 and not view.any_node_can_strand and not nodes.complete:
            self._read_related_nodes(view)
            yield view
        if view.usage.sight == "near":
            yield self._with_all_nodes(view)

    def _read_related_nodes(self, view: View) -> None:
        """Read the nodes from which another pod could bear on ours."""
        usage, nodes = view.usage, self._survey.nodes
        marked_rivals = [pod for pod in view.waiting if usage.marks_of(pod)]
        if any(item.filter.topology - {HOSTNAME} or not item.filter.local for item in view.shared):
            if marked_rivals:
                nodes.read_all()
            nodes.read({name for mark in usage.marks() for name in usage.by_node(mark)})
        usage.has_all_nodes = nodes.complete
        usage.memo.clear()

    def _completed(self) -> View | None:
        """In a small cluster the first page of pods was all of them."""
        near = self._near
        return self._with_all_nodes(near) if near and near.usage.sight != "near" else None

    def _with_all_nodes(self, view: View) -> View:
        self._survey.nodes.read_all()
        view.usage.has_all_nodes = True
        view.usage.memo.clear()
        return view
