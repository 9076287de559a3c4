"""Start the guard, as a Job that can take nothing which a new pod needs."""

from __future__ import annotations

import contextlib
import importlib.resources
import json
import logging
import re
from typing import TYPE_CHECKING

from ..._desired.settings import OFF, OPERATORS
from ..._errors import ClusterError
from ..._kube.client import path
from ..._kube.objects import Json, name_of, runs_hooks
from ..._kube.pod_totals import pod_total
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.snapshot import Snapshot
from ..._text import printable
from .. import helper_pod
from .record import Change
from .rule import AUTOSCALER_PATIENCE

if TYPE_CHECKING:
    from ..._kube import types as k8s

logger = logging.getLogger(__name__)

ROLE = "guard"
CREDENTIALS = "/var/run/secrets/kubernetes.io/serviceaccount"
SWITCHES = {OPERATORS["preflight"][1]: ("off",), OPERATORS["rollback_after"][1]: OFF}
"""The annotations that call the guard off, each with the words that do."""

_MODULES = ("events", "rollback/record", "rollback/rule", "rollback/undo", "rollback/guard")
_SECONDS_PER_UNIT = 600
"""How long a unit may take to stop, get its images and become Ready."""
_NOTHING = {"cpu": "0", "memory": "0"}
"""A quota accepts these and charges nothing, and a LimitRange leaves them alone."""


class _CannotRun(Exception):
    """The guard would be in a new pod's way."""


def program() -> str:
    """Return the guard's program: the very modules that hooks import, joined into one.

    They may therefore use only each other and the standard library, except in annotations.
    """
    folder = importlib.resources.files(__name__.rpartition(".rollback.")[0])
    source = "".join(folder.joinpath(f"{name}.py").read_text("utf-8") for name in _MODULES)
    joined = re.sub(r"^from (\.|__future__ ).*\n", "", source, flags=re.MULTILINE)
    return f"from __future__ import annotations\n{joined}"


def start(app: StatefulSetClient, live: Snapshot, change: Change) -> None:
    """Create the change's guard, unless another unit has. If it cannot run, only log that."""
    try:
        job = manifest(live, change, _node_with_a_free_slot(app, live))
        template = job["spec"]["template"]
        owner = {"ownerReferences": job["metadata"]["ownerReferences"]}
        metadata = {**template["metadata"], **owner, "generateName": f"{job['metadata']['name']}-"}
        # A Job is accepted even where a quota or a policy would refuse its pod.
        admitted: k8s.Pod = app.api.dry_run_create(
            path("v1", "pods", namespace=app.namespace),
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]},
        )
        if any(pod_total(admitted).values()):
            raise _CannotRun("admission would give it requests, which take room")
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
        "switches": SWITCHES,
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
    seconds = change.after + AUTOSCALER_PATIENCE + _SECONDS_PER_UNIT * live.replicas
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {
            "activeDeadlineSeconds": int(min(seconds, 2**31 - 1)),
            "ttlSecondsAfterFinished": 0,
            "template": {
                "metadata": {key: metadata[key] for key in ("labels", "annotations")},
                "spec": spec,
            },
        },
    }


def _node_with_a_free_slot(app: StatefulSetClient, live: Snapshot) -> str:
    """Choose a unit's own node. It has the image, and the old pod leaves its slot to the new."""
    if len(live.pods) < live.replicas:
        raise _CannotRun("a unit has no pod, and may need what is left of a quota")
    running = next(filter(runs_hooks, live.placed_pods), None)
    if running is None:
        raise _CannotRun("no unit is staying on a node")
    name = running["spec"].get("nodeName", "")
    from ..._preflight.scheduler.read_cluster import free_pod_slots

    if free_pod_slots(app.api, name) <= 0:
        raise _CannotRun(f"node {name} has no free pod slot")
    return name


def _name(application: str, change: Change) -> str:
    """A Job's name goes into a label, which holds 63 characters."""
    return f"{application[:40].rstrip('-')}-{ROLE}-{change.id[:10]}"


def _path(app: StatefulSetClient, change: Change) -> str:
    return path("batch/v1", "jobs", _name(app.name, change), namespace=app.namespace)
