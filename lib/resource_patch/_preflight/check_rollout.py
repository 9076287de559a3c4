"""Check a rollout: admission, quota, scheduling, and whether the kubelet would start the pod."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .._errors import Forbidden
from .._kube.client import Api
from .._kube.objects import Slot
from .._kube.units import from_count
from .._quantity import Quantity
from .._reasons.admission import Admission
from .._reasons.scheduler import SchedulingDoubt
from . import known_fields, new_pod
from .admission import quota
from .admission.dry_run import admit
from .admission.references import missing_references
from .change import Change
from .check import Check
from .finding import Finding
from .kubelet import pod_spec
from .largest_fit import UNBOUNDED
from .rollout_order import RolloutOrder, Step, rollout_order
from .scheduler.diagnosis import describe, diagnose, moves
from .scheduler.model import Pod
from .scheduler.scheduling import Scheduling, Simulation
from .verdict import Answer, Verdict

if TYPE_CHECKING:
    from .._kube import types as k8s

_NOT_COUNTED = "no node would do even if it were empty, so the pods on them were not counted"
AFTER_DEPARTURES = "this holds once the pods that are now terminating have gone"


def check_rollout(
    api: Api, change: Change, *, budget: float = 60, thorough: bool = False
) -> Verdict:
    """Check a change that replaces the pods.

    Args:
        api: The cluster.
        change: The new template.
        budget: Seconds for the whole check.
        thorough: Count the pods on every node, even where the answer is clear without.
    """
    with api.time_limit(budget):
        order = rollout_order(api, change)
        if not order.replaced:
            return Verdict(Answer.FITS)
        return RolloutCheck(api, change, order).check(thorough=thorough)


def largest_fits(
    api: Api, change: Change, slots: Sequence[Slot], *, budget: float = 60
) -> dict[Slot, Quantity | None]:
    """Return for each slot on its own the largest amount with which every replica fits.

    A limit rises with its request. None means that no amount is sure to fit, or that nothing
    bounds it, as with a limit that is under no quota.
    """
    largest: dict[Slot, Quantity | None] = dict.fromkeys(slots)
    with api.time_limit(budget):
        order = rollout_order(api, change, replace_all=True)
        if order.replaced:
            rollout = RolloutCheck(api, change, order)
            for slot in slots:
                if (amount := rollout.largest(slot)) is not None:
                    largest[slot] = from_count(slot.resource, amount)
    return largest


class RolloutCheck(Check):
    """Checks the new pod, as admitted, in the place of each replica."""

    def __init__(self, api: Api, change: Change, order: RolloutOrder) -> None:
        super().__init__(api, change)
        self._order = order
        first = next(iter(order.replaced))
        self._sent = new_pod.from_template(
            change.statefulset, change.template, first, order.revision
        )
        self._admission = admit(api, change, self._sent, self._limits)
        self._others.dry_run = self._admission
        self._empty_nodes = False

    def check(self, *, thorough: bool) -> Verdict:
        """Run every check, and look for the largest amounts that fit if these do not."""
        findings = [*self._admission.findings]
        findings += pod_spec.findings(self._change, self._admission.pod or self._sent)
        simulation = None
        if pod := self._admission.pod:
            steps = self._steps(pod)
            # The dry run has already shown the quota's answer for a single pod.
            if not self._admission.within_quota or len(steps) > 1 or self._others.affect_quotas:
                findings += self._quota_findings(self._overruns(steps))
            findings += missing_references(self._api, self._change)
            if unmodelled := _unmodelled(self._change, pod):
                findings.append(unmodelled)
            else:
                try:
                    simulation = self._schedule(steps, thorough)
                except Forbidden as error:
                    findings.append(Finding.denied(error))
                    self._scheduling = None
            findings += known_fields.doubts(self._change.statefulset, pod)
            if denial := self._others.denial:
                findings.append(Finding.denied(denial))
        if simulation is None:
            return self._conclude(findings)

        failure = simulation.result.failure
        diagnosis = diagnose(*simulation)
        if failure:
            empty = not self._has_counted_pods
            finding = describe(self._change, simulation, failure, diagnosis, empty=empty)
            # Under a strategy that we do not know, the order of several replicas is a guess.
            strategy = any(each.reason.code is SchedulingDoubt.UPDATE_STRATEGY for each in findings)
            is_guess = strategy and len(simulation.steps) > 1
            findings.append(finding._replace(doubt=finding.doubt or is_guess))
        findings += filter(None, [simulation.result.for_others])
        verdict = dataclasses.replace(self._conclude(findings), replicas=diagnosis.replicas)
        if self._empty_nodes:
            verdict = dataclasses.replace(verdict, details=(*verdict.details, _NOT_COUNTED))
        if failure and failure.after_departures:
            verdict = dataclasses.replace(verdict, details=(*verdict.details, AFTER_DEPARTURES))
        if failure and not failure.is_doubt:
            name = simulation.steps[failure.step].new.name
            return dataclasses.replace(verdict, stranded=name, placement=moves(failure))
        if verdict.answer is Answer.FITS and (name := simulation.result.left_pending):
            reason = Admission.STAYS_PENDING(pod=name)
            return dataclasses.replace(verdict, message=reason.line(), reason=reason)
        return verdict

    def scheduling(self) -> tuple[Scheduling, list[Step]] | None:
        """Return what simulates the rollout, and its steps; None if we cannot simulate it."""
        pod = self._admission.pod
        if pod is None or _unmodelled(self._change, pod):
            return None
        steps = self._steps(pod)
        return self._scheduling_of(steps, self._order.staying), steps

    def largest(self, slot: Slot) -> int | None:
        """Return the most that one amount could be; None if we know of no such bound."""
        pod, found = self._admission.pod, self.scheduling()
        if pod is None or found is None:
            return None
        try:
            amount = self._largest_fit([pod]).largest(slot, UNBOUNDED)
        except Forbidden:
            return None
        is_blind = self._limits.denials or self._others.denial or found[0].is_blind
        return amount if amount and amount < UNBOUNDED // 2 and not is_blind else None

    @property
    def _has_counted_pods(self) -> bool:
        return not (self._empty_nodes or (self._scheduling and self._scheduling.is_blind))

    def _steps(self, pod: k8s.Pod) -> list[Step]:
        statefulset = self._change.statefulset
        return [
            Step(Pod.of(new_pod.as_ordinal(statefulset, pod, ordinal), is_new=True), old)
            for ordinal, old in self._order.replaced.items()
        ]

    def _overruns(self, steps: Sequence[Step]) -> Iterator[quota.Overrun]:
        for item in self._others.quotas:
            yield from quota.in_rollout(item, [step.manifests for step in steps])

    def _schedule(self, steps: Sequence[Step], thorough: bool) -> Simulation:
        scheduling = self._scheduling_of(steps, self._order.staying)
        simulation = None if thorough else scheduling.beyond_any_node(steps)
        if simulation and not scheduling.is_held_back_by_volume(simulation.steps[0].new):
            self._empty_nodes = True
            return simulation
        return scheduling.simulate(steps, whole=thorough)

    def _conclude(self, findings: Sequence[Finding]) -> Verdict:
        pod = self._admission.pod
        return dataclasses.replace(
            self._verdict(findings, [pod] if pod else [], exact=self._has_counted_pods),
            free_pod_slots=self._scheduling.free_pod_slots if self._scheduling else {},
            admitted=pod if self._admission.is_certain else None,
        )

    def _is_too_large(self, pods: Sequence[k8s.Pod]) -> bool:
        self._api.check_time()
        steps = self._steps(pods[0])
        if any(self._overruns(steps)):
            return True
        if self._scheduling is None:
            return False
        if not self._has_counted_pods:
            return self._scheduling.beyond_any_node(steps) is not None
        result = self._scheduling.simulate(steps, quick=True).result
        return any((result.failure, result.left_pending, result.for_others))


def _unmodelled(change: Change, pod: k8s.Pod) -> Finding | None:
    """Return why the default scheduler would not try the pod at all, if it would not."""
    if gates := change.template["spec"].get("schedulingGates"):
        return Finding(Admission.GATED(gate=gates[0]["name"]))
    if gates := pod["spec"].get("schedulingGates"):
        return Finding(Admission.ADDS_GATE(gate=gates[0]["name"]), doubt=True)
    scheduler = pod["spec"].get("schedulerName") or "default-scheduler"
    if scheduler != "default-scheduler":
        return Finding(Admission.OTHER_SCHEDULER(scheduler=scheduler), doubt=True)
    return None
