"""Start the guard, as a Job that can take nothing which a new pod needs."""

from __future__ import annotations

import contextlib
import importlib.resources
import json
import logging
import re
from typing import TYPE_CHECKING

from ..._errors import ClusterError, Rejected
from ..._kube.client import path
from ..._kube.objects import Json, name_of, runs_hooks
from ..._kube.pod_totals import pod_total
from ..._spec.settings import OPERATORS
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.snapshot import Snapshot
from ..._text import printable
from .. import helper_pod
from .record import Change
from .rule import job_deadline

if TYPE_CHECKING:
    from ..._kube import types as k8s

logger = logging.getLogger(__name__)

ROLE = "guard"
CREDENTIALS = "/var/run/secrets/kubernetes.io/serviceaccount"

_MODULES = (
    *("_spec/parse_time", "_reconcile/events"),
    *(f"_reconcile/rollback/{name}" for name in ("record", "rule", "undo", "guard")),
)
_NOTHING = {"cpu": "0", "memory": "0"}
"""A quota accepts these and charges nothing, and a LimitRange leaves them alone."""


class _CannotRun(Exception):
    """The guard would be in a new pod's way."""


def program() -> str:
    """Return the guard's program: the very modules that hooks import, joined into one.

    They may therefore use only each other and the standard library, except in annotations.
    """
    folder = importlib.resources.files(__name__.rpartition("._reconcile.")[0])
    source = "".join(folder.joinpath(f"{name}.py").read_text("utf-8") for name in _MODULES)
    joined = re.sub(r"^from (\.|__future__ ).*\n", "", source, flags=re.MULTILINE)
    return f"from __future__ import annotations\n{joined}"


def start(app: StatefulSetClient, live: Snapshot, change: Change) -> None:
    """Create the change's guard, unless another unit has. If it cannot run, only log that."""
    try:
        node = _node_of_a_unit(live)
        job = manifest(live, change, node)
        _check_it_takes_nothing(app, job, node)
        app.api.apply(_path(app, change), job)
    except (_CannotRun, ClusterError) as error:
        logger.warning(
            "going ahead without a guard, so only a running unit can take this change back: %s",
            printable(str(error)),
        )


def stop(app: StatefulSetClient, change: Change) -> None:
    """Delete the guard of a change that has been replaced. It would end by itself, if it runs."""
    with contextlib.suppress(ClusterError):
        app.api.delete(_path(app, change), {})


def manifest(live: Snapshot, change: Change, node: str) -> Json:
    """Return the Job. Every unit that makes the same change arrives at the same one."""
    statefulset, unit = live.statefulset, live.template["spec"]
    inputs = {
        "namespace": statefulset["metadata"]["namespace"],
        "name": name_of(statefulset),
        "generation": statefulset["metadata"].get("generation"),
        "change": change.id,
        "after": change.after,
        "annotations": [OPERATORS[name][1] for name in ("preflight", "rollback_after")],
        "job": _name(name_of(statefulset), change),
        "units": live.replicas,
        "credentials": CREDENTIALS,
        "pause": min(max(change.after / 2, 0.5), 2),
    }
    resources = {"requests": {**_NOTHING, "ephemeral-storage": "0"}, "limits": _NOTHING}
    # The kubelet expands `$(NAME)` in a command, and reads `$$` as `$`.
    command = ["python3", "-I", "-c", program().replace("$", "$$")]
    spec = helper_pod.pod_spec(live.template, ROLE, command, resources)
    spec["containers"][0]["args"] = [json.dumps(inputs)]
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [here]}}
    cordon = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    spec |= {
        "serviceAccountName": unit.get("serviceAccountName", "default"),
        "automountServiceAccountToken": True,
        "restartPolicy": "OnFailure",
        "affinity": {"nodeAffinity": required},
        "tolerations": [*unit.get("tolerations", ()), cordon],
    }
    metadata = helper_pod.metadata(statefulset, ROLE, _name(name_of(statefulset), change))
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
    if len(live.pods) < live.replicas:
        raise _CannotRun("a unit has no pod, and may need what is left of a quota")
    running = next(filter(runs_hooks, live.placed_pods), None)
    if running is None:
        raise _CannotRun("no unit is staying on a node")
    return running["spec"].get("nodeName", "")


def _check_it_takes_nothing(app: StatefulSetClient, job: Json, node: str) -> None:
    """A Job is accepted even where a quota or a policy would refuse its pod, so try the pod."""
    from ..._preflight.admission.behind_quota import guard_with_last_pod
    from ..._preflight.admission.dry_run import is_by_limit_range
    from ..._preflight.scheduler.read_cluster import free_pod_slots

    template = job["spec"]["template"]
    owner = {"ownerReferences": job["metadata"]["ownerReferences"]}
    metadata = {**template["metadata"], **owner, "generateName": f"{job['metadata']['name']}-"}
    try:
        admitted: k8s.Pod = app.api.dry_run_create(
            path("v1", "pods", namespace=app.namespace),
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]},
        )
    except Rejected as error:
        if is_by_limit_range(str(error)):
            raise _CannotRun(f"a LimitRange would make it take room: {error}") from error
        earlier = guard_with_last_pod(app.api, app.namespace, app.name, str(error))
        if earlier is None or earlier["spec"].get("nodeName") != node:
            raise
        return  # It takes the place of that guard, which goes once the change is written.
    if any(pod_total(admitted).values()):
        raise _CannotRun("admission would give it requests, which take room")
    if free_pod_slots(app.api, node) <= 0:
        raise _CannotRun(f"node {node} has no free pod slot")


def _name(application: str, change: Change) -> str:
    """A Job's name goes into a label, which holds 63 characters."""
    return f"{application[:40].rstrip('-')}-{ROLE}-{change.id[:10]}"


def _path(app: StatefulSetClient, change: Change) -> str:
    return path("batch/v1", "jobs", _name(app.name, change), namespace=app.namespace)
