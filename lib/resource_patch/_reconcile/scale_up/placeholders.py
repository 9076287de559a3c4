"""Create, read and delete the placeholder pods, which make an autoscaler add nodes."""

from __future__ import annotations

import contextlib
import enum
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._errors import Forbidden, NotFound, Rejected
from ..._kube.client import RETRY_PAUSES, path
from ..._kube.connection import wait_time
from ..._kube.objects import Json, is_terminating, is_unscheduled, name_of, ordinal_of
from ..._preflight.in_need_of_room import InNeed
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.snapshot import Snapshot
from .. import helper_pod
from .autoscalers import Answer, last_answers
from .placement import placement
from .record import Request

if TYPE_CHECKING:
    from ..._kube import types as k8s

ROLE = "placeholder"
PRIORITY_CLASS = "charm-resource-patch-placeholder"

_GRACE_SECONDS = 300
"""The most by which placeholders outlast the timeout: time for a hook to use a late node."""
_KEEP_THE_NODE = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}


class Progress(enum.Enum):
    """How far a request has got."""

    PENDING = enum.auto()
    PLACED = enum.auto()
    """Every placeholder has a node."""
    MISSING = enum.auto()
    """One has not been created yet, or has been deleted."""
    DECLINED = enum.auto()
    OVERDUE = enum.auto()


def job_name(application: str, unique: str) -> str:
    """Return a name for a request's Job. It goes into a label, which holds 63 characters."""
    return f"{application[:40].rstrip('-')}-{ROLE}-{unique[:8]}"


def pod_name(job: str, unit: InNeed) -> str:
    """Return the name of a unit's placeholder."""
    return f"{job}-for-{ordinal_of(unit.pod.manifest)}"


def existing(app: StatefulSetClient) -> dict[str, k8s.Pod]:
    """Return the application's placeholders, by name."""
    query = {"labelSelector": helper_pod.selector(app.name, ROLE)}
    pods: list[k8s.Pod] = list(app.api.items(path("v1", "pods", namespace=app.namespace), query))
    ours = (pod for pod in pods if f"-{ROLE}-" in name_of(pod) and not is_terminating(pod))
    return {name_of(pod): pod for pod in ours}


def progress(app: StatefulSetClient, request: Request) -> tuple[Progress, Answer | None]:
    """Return how far a request has got, and what an autoscaler has said of a pod that waits."""
    pods = existing(app)
    waiting = [pods[name] for name in request.pods if name in pods and is_unscheduled(pods[name])]
    answers = last_answers(app.api, waiting, request.autoscalers) if waiting else []
    answer = max(answers, key=lambda each: each.is_final, default=None)
    if answer and answer.is_final:
        return Progress.DECLINED, answer
    if request.is_overdue:
        return Progress.OVERDUE, answer
    if not all(name in pods for name in request.pods):
        return Progress.MISSING, answer
    return Progress.PENDING if waiting else Progress.PLACED, answer


def create(
    app: StatefulSetClient, live: Snapshot, request: Request, units: Sequence[InNeed]
) -> None:
    """Create the placeholders of these units, and what they need; or raise what refuses one."""
    timeout = request.until - request.since
    seconds = min(timeout + min(timeout, _GRACE_SECONDS), 2**31 - 1)
    pods = [_pod(live, pod_name(request.job, unit), unit, seconds) for unit in units]
    # Admission takes a pod's preemption policy from its class, and refuses any other.
    app.api.apply(
        path("scheduling.k8s.io/v1", "priorityclasses", PRIORITY_CLASS),
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": PRIORITY_CLASS},
            "value": 0,
            "preemptionPolicy": "Never",
            "description": "Pods that make an autoscaler add a node, and preempt nobody.",
        },
    )
    where = _job_path(app, request.job)
    job: k8s.AnyObject = app.api.find(where) or app.api.apply(where, _job(live, request, pods[0]))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": request.job}
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [{**owner, "uid": job["metadata"]["uid"]}]
        _create_pod(app, pod)


def delete(app: StatefulSetClient, request: Request | None) -> None:
    """Delete a request's Job, and at once its placeholders. With None, delete all placeholders."""
    for name, pod in existing(app).items():
        if request is None or name.startswith(f"{request.job}-"):
            with contextlib.suppress(NotFound):
                app.api.delete(app.pod_path(name), {"uid": pod["metadata"]["uid"]})
    if request:
        # What refused to create the Job may refuse this too, and one that exists expires anyway.
        with contextlib.suppress(NotFound, Forbidden, Rejected):
            app.api.delete(_job_path(app, request.job), {})


def _pod(live: Snapshot, name: str, unit: InNeed, seconds: int) -> Json:
    metadata = helper_pod.metadata(live.statefulset, ROLE, name)
    metadata["annotations"] |= _KEEP_THE_NODE
    spec = helper_pod.pod_spec(live.template, ROLE, ["sleep", str(seconds)], {})
    (sleeper,), real = spec["containers"], unit.pod.spec

    def like(container: Any, *, ends: bool = False) -> Json:
        """With the same containers, a LimitRange or a quota treats it as it would the new pod."""
        amounts = {k: v for k, v in container.get("resources", {}).items() if k != "claims"}
        same = {key: container[key] for key in ("name", "restartPolicy") if key in container}
        return {**sleeper, **same, "resources": amounts, **({"command": ["true"]} if ends else {})}

    spec |= {
        "containers": [like(each) for each in real["containers"]],
        "initContainers": [
            like(each, ends=each.get("restartPolicy") != "Always")
            for each in real.get("initContainers", ())
        ],
        **{key: real.get(key) for key in ("resources", "runtimeClassName") if key in real},
        # A claim that is named, and not made from a template, is the unit's own.
        "resourceClaims": [
            claim for claim in real.get("resourceClaims", ()) if "resourceClaimName" not in claim
        ],
        **placement(unit, live.statefulset["spec"]["selector"], metadata["labels"]),
        "priorityClassName": PRIORITY_CLASS,
        "restartPolicy": "Never",
        "activeDeadlineSeconds": seconds,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _job(live: Snapshot, request: Request, pod: Json) -> Json:
    """Return a Job that runs nothing, and takes the pods that it owns with it when it expires.

    A pod's own deadline is kept by its kubelet, so it never ends one that has no node.
    """
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": helper_pod.metadata(live.statefulset, ROLE, request.job),
        "spec": {
            "parallelism": 0,
            "completions": 1,
            "activeDeadlineSeconds": pod["spec"]["activeDeadlineSeconds"],
            "ttlSecondsAfterFinished": 0,
            "template": {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]},
        },
    }


def _create_pod(app: StatefulSetClient, pod: Json) -> None:
    where = app.pod_path(pod["metadata"]["name"])
    for pause in RETRY_PAUSES:
        try:
            return app.api.apply(where, pod)
        except Rejected as error:
            # Admission reads PriorityClasses from a cache, which may lack one that is new.
            if PRIORITY_CLASS not in str(error):
                raise
            time.sleep(wait_time(pause))
    return app.api.apply(where, pod)


def _job_path(app: StatefulSetClient, name: str) -> str:
    return path("batch/v1", "jobs", name, namespace=app.namespace)
