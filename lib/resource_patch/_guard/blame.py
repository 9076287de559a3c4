"""Decide whether a new pod fails to come up because of our change. When in doubt, it does not."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from .._kube import objects
from .._kube.events import last_seen
from . import diagnose
from .diagnose import Diagnosis, EventsAbout, PodState
from .record import ChangedAmount, RecordedChange, RollbackCause

if TYPE_CHECKING:
    from .._kube import types as k8s

KUBELET_PATIENCE = 30
"""Seconds that a kubelet's refusal must last. It may still be counting the old pod."""
AUTOSCALER_PATIENCE = 900
"""Seconds that a promised node may take; both autoscalers give up after as many."""
_SECONDS_PER_UNIT = 600
"""How long a unit may take to stop, get its images and become Ready."""

_PLACEMENT = (
    *("affinity", "claims", "hostNetwork", "labels", "nodeSelector", "ports", "priorityClassName"),
    *("resourceClaims", "runtimeClassName", "schedulerName", "tolerations", "volumes"),
    "topologySpreadConstraints",
)
_ONLY_PODS_EXCEEDED = r"exceeded quota: .* requested: ((count/)?pods=1,)+ used"
_RUNTIME_WORDS = {
    "memory": r"OOM-kill|memory",
    "cpu": r"cpu\.(max|cfs_|weight|shares)",
    "hugepages": r"hugetlb",
    "runtimeClassName": r"no runtime for|runtime ?handler|RuntimeClass",
    "securityContext": r"sysctl|runAsNonRoot|non-root|seccomp|apparmor|selinux",
    "env": r"(secret|configmap) .* not found|couldn't find key",
    "envFrom": r"(secret|configmap) .* not found",
}
"""How a container runtime's error names each resource or field."""


class Problem(NamedTuple):
    """Something that keeps a new pod from starting."""

    cause: RollbackCause
    """Its `time` is when the rollback is due: never, if the change is not to blame."""
    why_wait: str = "it may yet come up"

    def describe(self) -> str:
        """Say why the change is not rolled back yet."""
        return f"leaving pod {self.cause.pod} for now, as {self.why_wait}: {self.cause.detail}"


class NewPods:
    """The pods that a change is replacing, at one moment."""

    def __init__(
        self,
        change: RecordedChange,
        statefulset: k8s.StatefulSet,
        pods: Iterable[k8s.Pod],
        now: float,
    ) -> None:
        self._change = change
        self._statefulset = statefulset
        self._pods = {objects.name_of(pod): pod for pod in pods}
        self._names = [name for name in objects.pod_names(statefulset) if name in change.pods]
        self._now = now
        self._kubelet_patience = min(change.after, KUBELET_PATIENCE)

    def have_started(self) -> bool:
        """Report whether every pod has been replaced, and has started its containers."""
        pods = map(self._pods.get, self._names)
        return all(pod and self._is_new(pod) and diagnose.has_started(pod) for pod in pods)

    def problems(self, events: EventsAbout, ask_admission: Callable[[], str]) -> list[Problem]:
        """Return what keeps each new pod from starting, the first that is due leading.

        Args:
            events: The model's Events.
            ask_admission: Says why a new pod is refused, unless one of the previous size is too.
        """

        def since_change(name: str) -> list[objects.Json]:
            return [event for event in events(name) if last_seen(event) >= int(self._change.since)]

        found: list[Problem] = []
        recent = self._now - max(self._kubelet_patience / 2, 3)
        for name in self._names:
            pod = self._pods.get(name)
            if pod and (not self._is_new(pod) or diagnose.has_started(pod)):
                continue
            seen = diagnose.diagnose(self._statefulset, name, pod, self._now, since_change, recent)
            if seen.state is PodState.REJECTED:
                found.append(self._rejected(name, seen))
            elif pod is None:
                found += self._not_created(name, seen, ask_admission)
            elif seen.state in (PodState.UNSCHEDULED, PodState.UNSCHEDULABLE):
                found += self._no_node(pod, seen)
            else:
                found += self.not_started(name, seen)
        return sorted(found, key=lambda problem: problem.cause.time)

    def not_started(self, name: str, seen: Diagnosis) -> Iterator[Problem]:
        """Judge the runtime's errors about a pod's containers and its sandbox."""
        for container, message in seen.start_errors:
            amounts = [
                amount
                for amount in self._change.amounts
                if amount.side == "limits" and container in ("", amount.container)
                if _names(message, amount.resource) and not amount.is_raised
            ]
            fields = [field for field in self._change.fields if _names(message, field)]
            kind = "NOT_STARTED" if container else "NO_SANDBOX"
            due = seen.since + self._kubelet_patience
            yield self._problem(kind, name, message, due, amounts, fields)

    def _is_new(self, pod: k8s.Pod) -> bool:
        revision, newest = objects.revision_of(pod), objects.newest_revision(self._statefulset)
        return revision not in self._change.revisions or revision == newest

    def _no_node(self, pod: k8s.Pod, seen: Diagnosis) -> Iterator[Problem]:
        if seen.state is PodState.UNSCHEDULED and "schedulerName" in self._change.fields:
            message = "no scheduler has looked at the pod"
        elif seen.reason == "Unschedulable":
            message = seen.message
        else:
            return
        lacking = [a for a in self._raised_requests() if f"Insufficient {a.resource}" in message]
        is_volume = re.search("persistentvolumeclaim|max volume count", message, re.IGNORECASE)
        fields = ("volumes",) if is_volume else _PLACEMENT
        kind, due = "NO_ROOM" if lacking else "NO_NODE", seen.since + self._change.after
        problem = self._problem(kind, objects.name_of(pod), message, due, lacking, fields)
        if seen.node_promised is not None:
            yield _put_off(problem, seen.node_promised, "an autoscaler is bringing a node")
        elif pod["status"].get("nominatedNodeName"):
            yield _put_off(problem, seen.since, "the scheduler is making room for it")
        else:
            yield problem

    def _not_created(
        self, name: str, seen: Diagnosis, ask_admission: Callable[[], str]
    ) -> Iterator[Problem]:
        change, detail = self._change, seen.message or "the pod has not been created"
        since = max(seen.since, change.since)
        # Kubernetes drops an object's Events after a burst, so a refusal may have none.
        if seen.state is PodState.MISSING:
            created = (pod["metadata"]["creationTimestamp"] for pod in self._pods.values())
            since = max([since, *map(objects.seconds, created)]) + 60
        due = since + change.after
        if self._now < due:
            if re.search(_ONLY_PODS_EXCEEDED, detail):  # The guard must hear of that at once.
                yield self._problem("NOT_CREATED", name, detail, due, (), ())
        elif message := ask_admission():
            named = [amount for amount in change.amounts if amount.resource in message]
            suspects = sorted(named or change.amounts, key=lambda a: a.side not in message)
            fields = () if named else change.fields
            yield self._problem(
                "NOT_CREATED", name, message, due, [] if fields else suspects, fields
            )
        else:
            yield self._problem("NOT_CREATED", name, detail, due, (), ())

    def _rejected(self, name: str, seen: Diagnosis) -> Problem:
        amounts = [a for a in self._raised_requests() if seen.reason == f"OutOf{a.resource}"]
        if seen.reason in diagnose.ALIGNMENT_REJECTIONS and "healthy devices" not in seen.message:
            amounts = sorted(self._change.amounts, key=lambda amount: not amount.is_raised)
        due = max(seen.since, self._change.since) + self._kubelet_patience
        fields = diagnose.FIELDS_BY_REJECTION.get(seen.reason, ())
        detail = f"{seen.reason}: {seen.message}"
        return self._problem("REJECTED", name, detail, due, amounts, fields)

    def _raised_requests(self) -> list[ChangedAmount]:
        return [each for each in self._change.amounts if each.side == "requests" and each.is_raised]

    def _problem(
        self,
        kind: str,
        pod: str,
        detail: str,
        due: float,
        amounts: Iterable[ChangedAmount],
        fields: Iterable[str],
    ) -> Problem:
        """Blame the first of these amounts, or else the first of these fields that has changed."""
        suspects = [(amount.describe(), amount.option) for amount in amounts]
        suspects += [(field, "") for field in fields if field in self._change.fields]
        if suspects:
            return Problem(RollbackCause(kind, *suspects[0], pod, detail[:400], due))
        cause = RollbackCause(kind, "", "", pod, detail[:400], math.inf)
        return Problem(cause, "the change does not seem to be the cause")


def job_deadline(after: float, units: int) -> int:
    """Return the seconds after which a guard's Job ends, whatever has become of the change."""
    return int(min(after + AUTOSCALER_PATIENCE + _SECONDS_PER_UNIT * units, 2**31 - 1))


def _names(message: str, resource_or_field: str) -> bool:
    words = _RUNTIME_WORDS.get(resource_or_field.partition("-")[0])
    return bool(words and re.search(words, message, re.IGNORECASE))


def _put_off(problem: Problem, since: float, why: str) -> Problem:
    due = max(problem.cause.time, since + AUTOSCALER_PATIENCE)
    return Problem(problem.cause._replace(time=due), why)
