"""Pods and nodes as plain JSON, and a view of them that needs no cluster."""

from resource_patch._kube import kinds
from resource_patch._kube.selectors import Namespaces
from resource_patch._preflight.scheduler.model import Pod
from resource_patch._preflight.scheduler.plugin import Inputs
from resource_patch._preflight.scheduler.read_cluster import ClusterReader
from resource_patch._preflight.scheduler.storage import Storage

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def container(name="main", requests=None, limits=None, **fields):
    return {"name": name, "resources": {"requests": requests, "limits": limits}, **fields}


def pod(name="app-0", cpu=None, node=None, labels=None, status=None, **spec):
    containers = [container(requests={"cpu": str(cpu)} if cpu else None)]
    return {
        "metadata": {"name": name, "namespace": "model", "uid": name, "labels": labels or {}},
        "spec": {"containers": containers, **({"nodeName": node} if node else {}), **spec},
        "status": status or {},
    }


def node(name, cpu=4, pods=110, labels=None, **spec):
    return {
        "metadata": {"name": name, "labels": {"host": name, **(labels or {})}},
        "spec": spec,
        "status": {"allocatable": {"cpu": str(cpu), "pods": str(pods)}},
    }


def affinity(kind, labels, key):
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": labels}, "topologyKey": key}]}}


class _Listings:
    page_size = 10**6

    def __init__(self, nodes, pods):
        self._nodes, self._pods = nodes, pods

    def items(self, kind, **_):
        return iter({kinds.NODE: self._nodes, kinds.POD: self._pods}[kind])


def view_of(nodes, others, steps):
    api = _Listings(nodes, others)
    old = [step.old for step in steps if step.old]
    waiting = [step.old for step in steps if step.was_pending]
    new = [step.new for step in steps]
    inputs = Inputs(api, new, old, waiting, Storage(api, {"spec": {}}), Namespaces(api), {})
    return ClusterReader(inputs, [], [step.leaving for step in steps if step.leaving]).whole()


def new_pod(*arguments, **fields):
    return Pod.of(pod(*arguments, **fields), is_new=True)
