"""Turn what could happen to a pod's claims on a node into the plugin's answer."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Generator, Hashable, Sequence
from typing import TYPE_CHECKING

from ....._kube.selectors import node_matches
from ....._reasons.dra import DeviceClaim, DeviceDoubt
from ....finding import Finding
from ...model import Node, Pod
from ...node_usage import NodeUsage
from . import quota, read_cluster
from .allocator import Shortage
from .errors import Aborted, AllocationError, Unsupported
from .ledger import Elsewhere, Ledger, Result, Step, owning_pod

if TYPE_CHECKING:
    from ....._kube import types as k8s

SEARCH_SECONDS = 10.0
"""What the searches of one check may take, in all."""


class Judge:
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
        self._answers: dict[tuple[Step, ...], Finding | None] = {}
        self._twins: dict[str, Hashable] = {}
        self._places: dict[Hashable, Hashable] = {}
        self._quotas = [each for each in objects.quotas if quota.bounds_claims(each)]
        self._old_claims = [
            (owning_pod(claim), quota.charge_of([claim["spec"]]))
            for claim in objects.claims
            if claim["metadata"]["namespace"] == new[0].key.namespace
        ]
        self._ledger: Ledger | Finding
        try:
            self._charge = quota.charge_of(
                read_cluster.template_specs(objects, new[0].manifest).values()
            )
            self._ledger = read_cluster.ledger_of(
                objects,
                new[0].manifest,
                {pod.name for pod in (*new, *old)},
                [pod.manifest for pod in waiting],
                self._node_matches,
                self._tick,
            )
        except AllocationError as error:
            self._ledger = _finding(error)

    @property
    def is_local(self) -> bool:
        """Whether a placement uses up nothing that other nodes could use."""
        ledger = self._ledger
        return isinstance(ledger, Finding) or (
            ledger.inventory.is_all_local() and not any(claim.is_shared for claim in ledger.claims)
        )

    @property
    def can_abort(self) -> bool:
        """Whether a node that the pod does not need, or a later step, could still stop it."""
        return isinstance(self._ledger, Ledger) and (
            bool(self._quotas) or self._ledger.can_abort(self._check_time)
        )

    def twin(self, node: Node, new: Sequence[Pod]) -> Hashable:
        """Return a value that is equal for nodes that this plugin cannot tell apart."""
        ledger = self._ledger
        if isinstance(ledger, Finding):
            return None
        if node.name not in self._twins:
            self._check_time()
            self._nodes[node.name] = node
            signature = self._twins[node.name] = ledger.signature(node.name)
            if len(new) > 1 and ledger.is_self_contained(node.name):
                if signature not in self._places:
                    self._places[signature] = self._fill(ledger, node, len(new))
                self._twins[node.name] = self._places[signature]
        return self._twins[node.name]

    def _fill(self, ledger: Ledger, node: Node, pods: int) -> Hashable:
        """Return how many of our pods the node's devices serve, and how the next one fares."""
        step = Step("", node.name, frozenset())
        for count in range(pods):
            if finding := self._search(ledger, [step] * count, step):
                return count, finding.doubt, finding.fatal
        return pods

    def __call__(self, pod: Pod, node: Node, usage: NodeUsage) -> Finding | None:
        """Say why a new pod's claims cannot be allocated on a node, if they cannot."""
        if isinstance(self._ledger, Finding):
            return self._ledger
        self._nodes[node.name] = node
        self._nodes.update((host.name, host) for _, host in usage.placed)
        *earlier, step = steps = _steps(pod, node, usage)
        if steps not in self._answers:
            self._answers[steps] = self._judge(self._ledger, earlier, step)
        return self._answers[steps]

    def _judge(self, ledger: Ledger, earlier: list[Step], step: Step) -> Finding | None:
        refunds = (charge for owner, charge in self._old_claims if owner in step.gone)
        if reason := quota.exceeded(self._quotas, self._charge, len(earlier) + 1, refunds):
            return Finding(reason, fatal=True)
        return self._search(ledger, earlier, step)

    def _search(self, ledger: Ledger, earlier: list[Step], step: Step) -> Finding | None:
        try:
            with self._on_the_clock():
                return _conclude(ledger.results(earlier, step), step.node)
        except Unsupported as error:
            return _finding(error)

    def _node_matches(self, selector: k8s.NodeSelector, node: str) -> bool:
        return node_matches(selector, self._nodes[node])

    @contextlib.contextmanager
    def _on_the_clock(self) -> Generator[None]:
        self._deadline = time.monotonic() + self._seconds_left
        try:
            yield
        finally:
            self._seconds_left = self._deadline - time.monotonic()

    def _tick(self) -> None:
        self._check_time()
        if time.monotonic() >= self._deadline:
            raise Unsupported(DeviceDoubt.TIMEOUT(seconds=f"{SEARCH_SECONDS:g}"))


def _steps(pod: Pod, node: Node, usage: NodeUsage) -> tuple[Step, ...]:
    ours = [(each.name, host.name) for each, host in usage.placed if each.key.is_new]
    ours.append((pod.name, node.name))
    gone = {*(name for name, _ in ours), *(each.name for each in usage.freed)}
    return tuple(
        Step(
            name,
            host,
            frozenset(gone - {later for later, _ in ours[index + 1 :]}),
            frozenset(p.key[:2] for p, on in usage.placed if not p.key.is_new and on.name == host),
        )
        for index, (name, host) in enumerate(ours)
    )


def _finding(error: AllocationError) -> Finding:
    return Finding(error.reason, isinstance(error, Unsupported), fatal=isinstance(error, Aborted))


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
