"""Decide whether a new pod fails to come up because of our change. When in doubt, it does not.

This is part of the guard's program: see `job.program`.
"""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from .record import Amount, Change, Failure

if TYPE_CHECKING:
    from ..._kube import types as k8s
    from ..._kube.objects import Json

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
_FIELDS_BY_REJECTION = {
    "AppArmor": ("annotations", "securityContext"),
    "NodeAffinity": ("affinity", "nodeSelector"),
    "NodePorts": ("hostNetwork", "ports"),
    "PodOSNotSupported": ("labels", "os"),
    "SupplementalGroupsPolicyNotSupported": ("securityContext",),
    "SysctlForbidden": ("securityContext",),
}
_ALIGNMENT_REJECTIONS = ("SMTAlignmentError", "TopologyAffinityError", "UnexpectedAdmissionError")
_ONLY_PODS_EXCEEDED = re.compile(r"exceeded quota: .* requested: ((count/)?pods=1,)+ used")
_SANDBOX_ERRORS = ("FailedCreatePodSandBox", "FailedCreatePodContainer")
_START_ERRORS = re.compile(r"StartError|ContainerCannotRun|(Create|Run)Container(Config)?Error")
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

    failure: Failure
    """Its `time` is when the change is due to be taken back: never, if it is not to blame."""
    why_wait: str = ""


class NewPods:
    """The pods that a change is replacing, at one moment."""

    def __init__(self, change: Change, statefulset: k8s.StatefulSet, pods: Iterable[k8s.Pod]):
        self._change = change
        self._statefulset = statefulset
        self._pods = {pod["metadata"]["name"]: pod for pod in pods}
        spec, prefix = statefulset["spec"], statefulset["metadata"]["name"]
        first = spec.get("ordinals", {}).get("start", 0)
        wanted = {f"{prefix}-{first + number}" for number in range(spec.get("replicas", 1))}
        self._names = [name for name in change.pods if name in wanted]

    def have_started(self) -> bool:
        """Report whether every pod has been replaced, and has started its containers."""
        pods = map(self._pods.get, self._names)
        return all(pod and self._is_new(pod) and has_started(pod) for pod in pods)

    def problems(
        self, now: float, events: Callable[[str], list[Json]], ask_admission: Callable[[], str]
    ) -> Iterator[Problem]:
        """Yield what keeps each new pod from starting.

        Args:
            now: The time.
            events: Gives the Events about the object of that name.
            ask_admission: Says why a new pod is refused, unless one of the previous size is too.
        """

        def since_change(name: str) -> list[Json]:
            recent = [each for each in events(name) if _last(each) >= int(self._change.since)]
            return sorted(recent, key=_last)

        for name in self._names:
            pod = self._pods.get(name)
            if pod and (not self._is_new(pod) or has_started(pod)):
                continue
            seen = since_change(name)
            if problem := self._rejected(name, pod, seen, now):
                yield problem
            elif pod is None:
                creations = since_change(self._statefulset["metadata"]["name"])
                yield from self._not_created(name, creations, now, ask_admission)
            elif "deletionTimestamp" not in pod["metadata"]:
                own = [e for e in seen if e["involvedObject"].get("uid") == pod["metadata"]["uid"]]
                is_bound = bool(pod["spec"].get("nodeName"))
                yield from self._not_started(pod, own) if is_bound else self._no_node(pod, own)

    def _is_new(self, pod: k8s.Pod) -> bool:
        revision = pod["metadata"].get("labels", {}).get("controller-revision-hash")
        return revision not in self._change.revisions or revision == newest(self._statefulset)

    def _no_node(self, pod: k8s.Pod, events: list[Json]) -> Iterator[Problem]:
        change, name = self._change, pod["metadata"]["name"]
        since = _seconds(pod["metadata"]["creationTimestamp"])
        conditions = pod["status"].get("conditions", ())
        verdict = next((each for each in conditions if each["type"] == "PodScheduled"), None)
        if verdict is None and "schedulerName" in change.fields:
            message = "no scheduler has looked at the pod"
        elif verdict and verdict.get("reason") == "Unschedulable":
            message = re.split(" no new claims| preemption: ", verdict.get("message", ""))[0]
        else:
            return
        lacking = [a for a in self._raised("requests") if f"Insufficient {a.resource}" in message]
        fields = _PLACEMENT
        if re.search("persistentvolumeclaim|max volume count", message, re.IGNORECASE):
            fields = ("volumes",)
        kind = "NO_ROOM" if lacking else "NO_NODE"
        problem = self._problem(kind, name, message, since + change.after, lacking, fields)

        answers = ("TriggeredScaleUp", "Nominated", "NotTriggerScaleUp")
        asked = [event for event in events if event.get("reason") in answers]
        if asked and asked[-1]["reason"] != "NotTriggerScaleUp":
            yield _put_off(problem, _first(asked[-1]), "an autoscaler is bringing a node")
        elif pod["status"].get("nominatedNodeName"):
            yield _put_off(problem, since, "the scheduler is making room for it")
        else:
            yield problem

    def _not_created(
        self, name: str, events: list[Json], now: float, ask_admission: Callable[[], str]
    ) -> Iterator[Problem]:
        change = self._change
        refusals = [
            event
            for event in events
            if event.get("reason") == "FailedCreate" and f" {name} " in event.get("message", "")
        ]
        # Kubernetes drops an object's Events after a burst, so a refusal may have none.
        created = (_seconds(pod["metadata"]["creationTimestamp"]) for pod in self._pods.values())
        times = (max(_first(event), change.since) for event in refusals)
        due = min(times, default=max([change.since, *created]) + 60) + change.after
        detail = refusals[-1]["message"] if refusals else "the pod has not been created"
        if now < due:
            if _ONLY_PODS_EXCEEDED.search(detail):  # The guard must hear of that at once.
                yield self._problem("NOT_CREATED", name, detail, due, (), ())
            return
        message = ask_admission()
        named = [amount for amount in change.amounts if amount.resource in message]
        suspects = sorted(named or change.amounts, key=lambda a: a.side not in message)
        if not message:
            yield self._problem("NOT_CREATED", name, detail, due, (), ())
        else:
            fields = () if named else change.fields
            suspects = [] if fields else suspects
            yield self._problem("NOT_CREATED", name, message, due, suspects, fields)

    def _rejected(
        self, name: str, pod: k8s.Pod | None, events: list[Json], now: float
    ) -> Problem | None:
        """The controller replaces a rejected pod at once, so mostly only Events are left of it."""
        rejections = [event for event in events if _is_rejection(event.get("reason", ""))]
        patience = min(self._change.after, KUBELET_PATIENCE)
        if not rejections:
            return None
        last, reason = rejections[-1], rejections[-1]["reason"]
        is_this_pod = pod and last["involvedObject"].get("uid") == pod["metadata"]["uid"]
        if not is_this_pod and (len(rejections) < 3 or now - _last(last) > max(patience / 2, 3)):
            return None
        amounts = [a for a in self._raised("requests") if reason == f"OutOf{a.resource}"]
        if reason in _ALIGNMENT_REJECTIONS and "healthy devices" not in last.get("message", ""):
            amounts = sorted(self._change.amounts, key=lambda amount: not amount.is_raised)
        detail = f"{reason}: {last.get('message', '')}"
        due = max(_first(rejections[0]), self._change.since) + patience
        fields = _FIELDS_BY_REJECTION.get(reason, ())
        return self._problem("REJECTED", name, detail, due, amounts, fields)

    def _not_started(self, pod: k8s.Pod, events: list[Json]) -> Iterator[Problem]:
        errors = list(start_errors(pod))
        since = _seconds(pod["status"].get("startTime") or pod["metadata"]["creationTimestamp"])
        # Once it has a sandbox, the kubelet's next Event is about an image.
        steps = [e for e in events if e.get("reason") in (*_SANDBOX_ERRORS, "Pulling", "Pulled")]
        if steps and steps[-1]["reason"] in _SANDBOX_ERRORS:
            errors.append(("", steps[-1].get("message", "")))
        for container, message in errors:
            yield self.runtime_problem(pod["metadata"]["name"], container, message, since)

    def runtime_problem(self, pod: str, container: str, message: str, since: float) -> Problem:
        """Judge the runtime's error about a container or, with none named, about the sandbox."""

        def is_named(thing: str) -> bool:
            words = _RUNTIME_WORDS.get(thing.partition("-")[0])
            return bool(words and re.search(words, message, re.IGNORECASE))

        amounts = [
            amount
            for amount in self._change.amounts
            if amount.side == "limits" and container in ("", amount.container)
            if is_named(amount.resource) and not amount.is_raised
        ]
        due = since + min(self._change.after, KUBELET_PATIENCE)
        kind = "NOT_STARTED" if container else "NO_SANDBOX"
        fields = list(filter(is_named, self._change.fields))
        return self._problem(kind, pod, message, due, amounts, fields)

    def _raised(self, side: str) -> list[Amount]:
        return [each for each in self._change.amounts if each.side == side and each.is_raised]

    def _problem(
        self,
        kind: str,
        pod: str,
        detail: str,
        due: float,
        amounts: Iterable[Amount],
        fields: Iterable[str],
    ) -> Problem:
        """Blame the first of these amounts, or else the first of these fields that has changed."""
        for amount in amounts:
            return Problem(Failure(kind, describe(amount), amount.option, pod, detail[:400], due))
        for field in fields:
            if field in self._change.fields:
                return Problem(Failure(kind, field, "", pod, detail[:400], due))
        failure = Failure(kind, "", "", pod, detail[:400], math.inf)
        return Problem(failure, "the change does not seem to be the cause")


def job_deadline(after: float, units: int) -> int:
    """Return the seconds after which a guard's Job ends, whatever has become of the change."""
    return int(min(after + AUTOSCALER_PATIENCE + _SECONDS_PER_UNIT * units, 2**31 - 1))


def describe(amount: Amount) -> str:
    """Return an amount as a status names it."""
    if not amount.amount:
        return f"unset {amount.resource} {amount.side[:-1]}"
    return f"{amount.resource} {amount.amount}"


def newest(statefulset: k8s.StatefulSet) -> str | None:
    """Return the template's revision, or None until the controller has seen the latest change."""
    status = statefulset["status"]
    is_seen = status.get("observedGeneration", 0) >= statefulset["metadata"].get("generation", 0)
    return status.get("updateRevision") if is_seen else None


def has_started(pod: k8s.Pod) -> bool:
    """Report whether each of a pod's containers has run, even if it has crashed since."""
    statuses = pod["status"].get("containerStatuses", ())
    states = ({**each.get("state", {}), **each.get("lastState", {})} for each in statuses)
    has_run = all("running" in state or "terminated" in state for state in states)
    is_alive = pod["status"].get("phase") == "Running"
    return is_alive and bool(statuses) and has_run and not any(start_errors(pod))


def start_errors(pod: k8s.Pod) -> Iterator[tuple[str, str]]:
    """Yield each container that the runtime could not start, with the runtime's message."""
    for status in pod["status"].get("containerStatuses", ()):
        state, last = status.get("state", {}), status.get("lastState", {})
        ended = state.get("terminated") or last.get("terminated")
        for detail in () if "running" in state else (ended, state.get("waiting")):
            if detail and _START_ERRORS.fullmatch(detail.get("reason", "")):
                yield status["name"], detail.get("message", "")


def _put_off(problem: Problem, since: float, why: str) -> Problem:
    due = max(problem.failure.time, since + AUTOSCALER_PATIENCE)
    return Problem(problem.failure._replace(time=due), why)


def _is_rejection(reason: str) -> bool:
    return reason.startswith("OutOf") or reason in (*_FIELDS_BY_REJECTION, *_ALIGNMENT_REJECTIONS)


def _first(event: Json) -> float:
    created = event["metadata"]["creationTimestamp"]
    return _seconds(event.get("firstTimestamp") or event.get("eventTime") or created)


def _last(event: Json) -> float:
    series: Json = event.get("series") or {}
    last = series.get("lastObservedTime") or event.get("lastTimestamp")
    return _seconds(last) if last else _first(event)


def _seconds(timestamp: str) -> float:
    return datetime.datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()
