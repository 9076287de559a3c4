"""Turn what could happen to a pod's claims on a node into the plugin's answer."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

from ....._kube.selectors import node_matches
from ....._reasons.dra import DeviceClaim, DeviceDoubt
from ....finding import Aborted, Finding, Interrupted, Uncertain
from ...model import Node, Pod
from ...node_usage import NodeUsage
from ...plugin import Filter, Inputs
from . import extended, read_cluster
from .allocator import Shortage
from .claim_tracker import Assignment, ClaimTracker, Elsewhere, Result
from .quota import Quotas

if TYPE_CHECKING:
    from ....._kube import types as k8s

SEARCH_SECONDS = 10.0
"""What the searches of one check may take, in all."""


def load(inputs: Inputs) -> Filter | None:
    """Read the cluster's devices and claims, if our new pods need a claim."""
    if not (inputs.new[0].spec.get("resourceClaims") or extended.served(inputs)):
        return None
    try:
        objects = inputs.once("devices", lambda: read_cluster.fetch(inputs))
    except Uncertain as error:
        doubt = _finding(error)
        return Filter(lambda _pod, _node, _usage: doubt, binds_others=False)
    plugin = DynamicResources(
        objects, inputs.new, inputs.old, inputs.waiting, inputs.api.check_time
    )
    return Filter(
        plugin, twin=plugin.twin, local=plugin.is_local, aborts=plugin.can_abort, binds_others=False
    )


class DynamicResources:
    """Answers for every node, during one rollout."""

    def __init__(
        self,
        objects: read_cluster.Objects,
        new: Sequence[Pod],
        old: Sequence[Pod],
        waiting: Sequence[Pod],
        check_time: Callable[[], None],
    ) -> None:
        self._check_time = check_time
        self._seconds_left = SEARCH_SECONDS
        self._deadline = 0.0
        self._nodes: dict[str, Node] = {}
        self._answers: dict[tuple[Assignment, ...], Finding | None] = {}
        self._signatures: dict[str, Hashable] = {}
        self._places: dict[Hashable, Hashable] = {}
        self._tracker: ClaimTracker | Finding
        try:
            self._quotas = Quotas(objects, new[0], old)
            self._tracker = read_cluster.tracker_of(
                objects,
                new[0],
                {pod.name for pod in (*new, *old)},
                waiting,
                self._node_matches,
                self._tick,
            )
        except Interrupted as error:
            self._tracker = _finding(error)

    @property
    def is_local(self) -> bool:
        """Whether a placement uses up nothing that other nodes could use."""
        tracker = self._tracker
        return isinstance(tracker, Finding) or (
            tracker.inventory.is_all_local()
            and not any(claim.is_shared for claim in tracker.claims)
        )

    @property
    def can_abort(self) -> bool:
        """Whether a node that the pod does not need, or a later step, could still stop it."""
        return isinstance(self._tracker, ClaimTracker) and (
            bool(self._quotas.quotas) or self._tracker.can_abort(self._check_time)
        )

    def twin(self, node: Node, new: Sequence[Pod]) -> Hashable:
        """Return a value that is equal for nodes that this plugin cannot tell apart."""
        tracker = self._tracker
        if isinstance(tracker, Finding):
            return None
        if node.name not in self._signatures:
            self._check_time()
            self._nodes[node.name] = node
            self._signatures[node.name] = tracker.signature(node.name)
        step = Assignment("", node.name, frozenset(), extended.amounts_on(new[0], node))
        signature = self._signatures[node.name], step.amounts
        if len(new) == 1 or not tracker.is_self_contained(node.name):
            return signature
        if signature not in self._places:
            self._places[signature] = self._fill(tracker, step, len(new))
        return self._places[signature]

    def _fill(self, tracker: ClaimTracker, step: Assignment, pods: int) -> Hashable:
        """Return how many of our pods the node's devices serve, and how the next one fares."""
        for count in range(pods):
            if finding := self._search(tracker, [step] * count, step):
                return count, finding.doubt, finding.fatal
        return pods

    def __call__(self, pod: Pod, node: Node, usage: NodeUsage) -> Finding | None:
        """Say why a new pod's claims cannot be allocated on a node, if they cannot."""
        if isinstance(self._tracker, Finding):
            return self._tracker
        self._nodes[node.name] = node
        self._nodes.update((host.name, host) for _, host in usage.placed)
        *earlier, step = steps = _steps(pod, node, usage)
        if steps not in self._answers:
            self._answers[steps] = self._answer(self._tracker, earlier, step)
        return self._answers[steps]

    def _answer(
        self, tracker: ClaimTracker, earlier: list[Assignment], step: Assignment
    ) -> Finding | None:
        if reason := self._quotas.exceeded(earlier, step):
            return Finding(reason, fatal=True)
        finding = self._search(tracker, earlier, step)
        return finding and finding._replace(resources=tuple(dict(step.amounts)))

    def _search(
        self, tracker: ClaimTracker, earlier: list[Assignment], step: Assignment
    ) -> Finding | None:
        self._deadline = time.monotonic() + self._seconds_left
        try:
            return _conclude(tracker.results(earlier, step), step.node)
        except Uncertain as error:
            return _finding(error)
        finally:
            self._seconds_left = self._deadline - time.monotonic()

    def _node_matches(self, selector: k8s.NodeSelector, node: str) -> bool:
        return node_matches(selector, self._nodes[node])

    def _tick(self) -> None:
        self._check_time()
        if time.monotonic() >= self._deadline:
            raise Uncertain(DeviceDoubt.TIMEOUT(seconds=f"{SEARCH_SECONDS:g}"))


def _steps(pod: Pod, node: Node, usage: NodeUsage) -> tuple[Assignment, ...]:
    ours = [(each, host) for each, host in usage.placed if each.key.is_new]
    ours.append((pod, node))
    gone = {*(each.name for each, _ in ours), *(each.name for each in usage.freed)}
    return tuple(
        Assignment(
            each.name,
            host.name,
            frozenset(gone - {later.name for later, _ in ours[index + 1 :]}),
            extended.amounts_on(each, host),
            frozenset(
                p.key[:2] for p, on in usage.placed if not p.key.is_new and on.name == host.name
            ),
        )
        for index, (each, host) in enumerate(ours)
    )


def _finding(error: Interrupted) -> Finding:
    return Finding(error.reason, isinstance(error, Uncertain), fatal=isinstance(error, Aborted))


def _conclude(results: list[Result], node: str) -> Finding | None:
    failures = [result for result in results if not isinstance(result, frozenset)]
    if not failures:
        return None if results else Finding(DeviceDoubt.EARLIER_UNIT(), doubt=True)
    failure = min(failures, key=lambda each: not isinstance(each, Aborted))
    if isinstance(failure, Shortage):
        # A node on which nothing matches is further off than any on which something does.
        finding = Finding(failure.reason, distance=failure.missing + 100 * (not failure.matching))
    elif isinstance(failure, Elsewhere):
        finding = Finding(DeviceClaim.ELSEWHERE(claim=failure.claim, node=node), distance=1000)
    else:
        finding = _finding(failure)
    if len(failures) < len(results):
        return Finding(DeviceDoubt.DEPENDS(failure=finding.reason), doubt=True, fatal=finding.fatal)
    return finding
