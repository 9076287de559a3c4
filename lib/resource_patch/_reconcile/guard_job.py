"""Start the guard for a change that needs one, as a Job that takes nothing a new pod needs."""

from __future__ import annotations

import importlib.resources
import json
import logging
from typing import TYPE_CHECKING

from .._errors import ClusterError, Forbidden, Rejected
from .._guard.blame import job_deadline
from .._guard.record import RecordedChange
from .._kube import kinds
from .._kube.client import Api
from .._kube.objects import Json, Side, is_terminating, runs_hooks
from .._kube.pod_totals import pod_total
from .._kube.qos import qos_class
from .._preflight.admission import dry_run
from .._preflight.admission.behind_quota import guard_with_last_pod
from .._preflight.scheduler.read_cluster import free_pod_slots
from .._preflight.verdict import Answer, Verdict
from .._reasons.admission import Admission
from .._spec.model import Desired
from .._spec.settings import OPERATORS
from .._text import printable
from .._wait import wait
from . import checks, helper_pod, observe
from .actions import Purpose, Write, WriteRequest
from .plan import Plan
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .._kube import types as k8s

ROLE = "guard"
CREDENTIALS = "/var/run/secrets/kubernetes.io/serviceaccount"
CREATION_WAIT = 10.0
"""Seconds that the Job controller gets to create the guard's pod, where a hook must know."""
MODULES = (
    *("_guard.__main__", "_guard.blame", "_guard.connection", "_guard.diagnose", "_guard.record"),
    *("_guard.undo", "_kube.events", "_kube.kinds", "_kube.managed_fields", "_kube.objects"),
    *("_spec.parse_time", "_stored", "_wait"),
)
"""The guard's program, and all that it imports."""

_NOTHING = {"cpu": "0", "memory": "0"}
"""A quota accepts these and charges nothing, and a LimitRange leaves them alone."""


def start(live: Snapshot, plan: Plan, change: RecordedChange, verdict: Verdict) -> Write | None:
    """Create the change's guard, if it needs one and has none. If it cannot run, only log that."""
    if attempts := live.attempts(Purpose.START_GUARD, change.id):
        obstacle = attempts[-1].error
    elif not _could_stop_the_charm(live, plan, verdict):
        return None
    elif not (obstacle := _obstacle(live, change, verdict)):
        return _creation(live, change)
    if obstacle:
        text = "going ahead without a guard, so only a running unit can take this change back"
        live.log(logging.WARNING, f"{text}: {printable(str(obstacle))}")
    return None


def test_the_policy(
    live: Snapshot, desired: Desired, change: RecordedChange | None, verdict: Verdict
) -> Write | None:
    """Let a policy's refusal of our dry run stand, unless it objects only to who sends a pod.

    It does if it refuses the guard's pod from us, and then admits it from the Job controller.
    """
    doubts = (each.reason for each in verdict.findings)
    doubt = next((each for each in doubts if each.code is Admission.REFUSES_ANY_POD), None)
    if doubt is None or checks.policy_for(live, desired) != "enforce":
        return None
    reason = Admission.REFUSED(message=doubt.facts["message"])
    question = checks.Question(live.template, desired.options, 0)
    refusal = checks.PreflightRefusal(
        question, Verdict.of(Answer.DOES_NOT_FIT, reason, (str(reason),))
    )
    if change is None or not _node_of_a_unit(live):
        raise refusal
    try:
        live.ask_once(_try_pod, _manifest(live, change))
        raise refusal
    except (Rejected, Forbidden) as error:
        if dry_run.policy_in(str(error)) != dry_run.policy_in(str(doubt.facts["message"])):
            raise refusal from None

    if not live.attempts(Purpose.START_GUARD, change.id):
        return _creation(live, change)
    is_started = live.has_done(Purpose.START_GUARD, change.id)
    pod = live.ask_once(_await_pod, _name(live, change)) if is_started else None
    may_stay = pod and not _why_in_the_way(live, pod, verdict)
    if not (may_stay or live.attempts(Purpose.STOP_GUARD, change.id)):
        return Write(Purpose.STOP_GUARD, [deletion(live, change)], change.id)
    if pod is None:
        raise refusal
    return None


def deletion(live: Snapshot, change: RecordedChange) -> WriteRequest:
    """Return the request that deletes a change's guard. It would end by itself, if it runs."""
    return WriteRequest("delete", kinds.JOB, _name(live, change), {}, ignored=(ClusterError,))


def program(inputs: Json) -> tuple[list[str], list[str]]:
    """Return the guard's command and arguments, which hold the very modules that hooks import."""
    package = __name__.partition(".")[0]
    folder = importlib.resources.files(package)

    def source(module: str) -> str:
        text = folder.joinpath(f"{module.replace('.', '/')}.py").read_text("utf-8")
        return text.replace("$", "$$")  # The kubelet expands `$(NAME)`, and reads `$$` as `$`.

    arguments = [json.dumps(inputs)]
    for module in MODULES:
        arguments += [f"{package}.{module}", source(module)]
    return ["python3", "-I", "-c", source("_guard.bootstrap")], arguments


def _could_stop_the_charm(live: Snapshot, plan: Plan, verdict: Verdict) -> bool:
    """Report whether a new pod may fail to be created, placed or started where the old one ran."""
    new = verdict.admitted
    if new is None or verdict.answer is Answer.DOES_NOT_FIT or plan.other_change:
        return True
    if any(slot.resource not in ("cpu", "memory") for slot in plan.changed_slots):
        return True
    # The guard of an earlier change is about to be replaced, and that change may yet fail.
    if live.lacks_pods or any(live.is_behind(pod) or not runs_hooks(pod) for pod in live.pods):
        return True
    # A kubelet may have to align such a pod's cpus and memory, and reject it.
    if qos_class(new) == "Guaranteed":
        return True

    def rises(side: Side) -> bool:
        before = [pod_total(pod, side) for pod in live.pods]
        after = pod_total(new, side).items()
        return any(total > old.get(resource, 0) for resource, total in after for old in before)

    return rises("requests") or (rises("limits") and live.ask_once(_does_a_quota_count_limits))


def _does_a_quota_count_limits(api: Api, live: Snapshot) -> bool:
    try:
        quotas = list(api.items(kinds.RESOURCE_QUOTA, live.namespace))
    except Forbidden:
        return True
    return any(key.startswith("limits.") for each in quotas for key in each["spec"].get("hard", ()))


def _obstacle(live: Snapshot, change: RecordedChange, verdict: Verdict) -> str:
    """A Job is accepted even where a quota or a policy would refuse its pod, so try the pod."""
    if len(live.pods) < live.replicas:
        return "a unit has no pod, and may need what is left of a quota"
    if not (node := _node_of_a_unit(live)):
        return "no unit is staying on a node"
    try:
        return _why_in_the_way(live, live.ask_once(_try_pod, _manifest(live, change)), verdict)
    except Rejected as error:
        if dry_run.is_by_limit_range(str(error)):
            return f"a LimitRange would make it take room: {error}"
        # It may take the place of an earlier guard, which goes once the change is written.
        return "" if live.ask_once(_node_of_last_pod, str(error)) == node else str(error)
    except ClusterError as error:
        return str(error)


def _why_in_the_way(live: Snapshot, admitted: k8s.Pod, verdict: Verdict) -> str:
    node = _node_of_a_unit(live)
    if any(pod_total(admitted).values()):
        return "admission would give it requests, which take room"
    slots = verdict.free_pod_slots.get(node)
    if (live.ask_once(_free_pod_slots, node) if slots is None else slots) <= 0:
        return f"node {node} has no free pod slot"
    return ""


def _creation(live: Snapshot, change: RecordedChange) -> Write:
    request = WriteRequest("apply", kinds.JOB, _name(live, change), _manifest(live, change))
    return Write(Purpose.START_GUARD, [request], change.id, (ClusterError,))


def _manifest(live: Snapshot, change: RecordedChange) -> Json:
    """Return the Job. Every unit that makes the same change arrives at the same one."""
    name, unit = _name(live, change), live.template["spec"]
    inputs = {
        "namespace": live.namespace,
        "name": live.name,
        "generation": live.statefulset["metadata"].get("generation"),
        "change": change.id,
        "after": change.after,
        "annotations": [OPERATORS[setting][1] for setting in ("preflight", "rollback_after")],
        "job": name,
        "units": live.replicas,
        "credentials": CREDENTIALS,
        "pause": min(max(change.after / 2, 0.5), 2),
    }
    resources = {"requests": {**_NOTHING, "ephemeral-storage": "0"}, "limits": _NOTHING}
    command, arguments = program(inputs)
    spec = helper_pod.pod_spec(live.template, ROLE, command, resources)
    spec["containers"][0]["args"] = arguments
    here = {"key": "metadata.name", "operator": "In", "values": [_node_of_a_unit(live)]}
    terms = {"nodeSelectorTerms": [{"matchFields": [here]}]}
    cordon = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    spec |= {
        "serviceAccountName": unit.get("serviceAccountName", "default"),
        "automountServiceAccountToken": True,
        "restartPolicy": "OnFailure",
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
        "tolerations": [*unit.get("tolerations", ()), cordon],
    }
    metadata = helper_pod.metadata(live.statefulset, ROLE, name)
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {
            "activeDeadlineSeconds": job_deadline(change.after, live.replicas),
            "ttlSecondsAfterFinished": 0,
            "template": {
                "metadata": {key: metadata[key] for key in ("labels", "annotations")},
                "spec": spec,
            },
        },
    }


def _node_of_a_unit(live: Snapshot) -> str:
    """Choose a unit's own node. It has the image, and the old pod leaves its slot to the new."""
    running = next(filter(runs_hooks, live.placed_pods), None)
    return running["spec"].get("nodeName", "") if running else ""


def _name(live: Snapshot, change: RecordedChange) -> str:
    return helper_pod.job_name(live.name, ROLE, change.id[:10])


def _try_pod(api: Api, live: Snapshot, job: Json) -> k8s.Pod:
    template, name = job["spec"]["template"], job["metadata"]["name"]
    owner = {"ownerReferences": job["metadata"]["ownerReferences"]}
    metadata = {**template["metadata"], **owner, "generateName": f"{name}-"}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
    return api.dry_run_create(kinds.POD, pod, live.namespace)


def _await_pod(api: Api, live: Snapshot, job: str) -> k8s.Pod | None:
    """Return the Job's pod once it exists, or None if it is refused or does not come."""
    found: list[k8s.Pod] = []

    def is_decided() -> bool:
        pods = api.items(kinds.POD, live.namespace, labels={"job-name": job})
        found.extend(pod for pod in pods if not is_terminating(pod))
        return bool(found) or any(
            event.get("reason") == "FailedCreate" and event["involvedObject"].get("uid") == uid
            for event in observe.events_about(api, live, job)
        )

    uid = live.attempts(Purpose.START_GUARD)[-1].replies[0]["metadata"]["uid"]
    wait(CREATION_WAIT, is_decided)
    return next(iter(found), None)


def _free_pod_slots(api: Api, _: Snapshot, node: str) -> int:
    return free_pod_slots(api, node)


def _node_of_last_pod(api: Api, live: Snapshot, refusal: str) -> str | None:
    earlier = guard_with_last_pod(api, live.namespace, live.name, refusal)
    return earlier["spec"].get("nodeName") if earlier else None
