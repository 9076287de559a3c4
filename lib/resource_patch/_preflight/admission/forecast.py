"""The pod that admission would return, for when the server keeps it from us.

A full quota refuses the dry run, since it charges that pod on top of the one to be replaced. The
built-in plugins are followed here; what webhooks add is taken from a live pod.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from ..._kube.client import Api, path
from ..._kube.objects import Json, name_of, named, newest_revision, revision_of
from ..._kube.pod_totals import all_containers, milli, pod_total
from ..._quantity import Quantity
from ..change import Change
from .limit_range import set_defaults
from .namespace import NamespaceLimits

if TYPE_CHECKING:
    from ..._kube import types as k8s


def forecast(api: Api, change: Change, sent: k8s.Pod, limits: NamespaceLimits) -> k8s.Pod:
    """Return a pod with its defaults, priority, runtime class and injected parts."""
    pod = copy.deepcopy(sent)
    spec = pod["spec"]
    for container in all_containers(pod):
        set_defaults(container, limits)
        for port in (container.get("ports") or ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port["containerPort"]

    written = change.live_template["spec"]
    newest = newest_revision(change.statefulset)
    live = next((item["spec"] for item in change.pods if revision_of(item) == newest), None)
    if live is not None:
        _copy_injected(spec, live, written)
    if live is not None and spec.get("priorityClassName") == written.get("priorityClassName"):
        _copy(spec, live, "priorityClassName", "priority", "preemptionPolicy")
    else:
        _resolve_priority(api, spec)
    if name := spec.get("runtimeClassName"):
        _apply_runtime_class(spec, api.find(path("node.k8s.io/v1", "runtimeclasses", name)) or {})
    return pod


def correct(pod: k8s.Pod, quota_refusal: str) -> None:
    """Add to the overhead whatever a quota's refusal shows that we failed to foresee."""
    requested = re.search(r", requested: (\S+), used: ", quota_refusal)
    for entry in requested[1].split(",") if requested else ():
        key, _, text = entry.partition("=")
        resource = key.removeprefix("requests.")
        if key in ("pods", "count/pods") or key.startswith("limits."):
            continue
        if (unforeseen := milli(text) - pod_total(pod).get(resource, 0)) > 0:
            overhead = pod["spec"].setdefault("overhead", {})
            total = milli(overhead.get(resource, "0")) + unforeseen
            overhead[resource] = str(Quantity(f"{total}m"))


def _copy_injected(spec: k8s.PodSpec, live: k8s.PodSpec, written: k8s.PodSpec) -> None:
    """Copy what a live pod has that its template has not."""
    for kind in ("containers", "initContainers"):
        for container in live.get(kind) or ():
            if not any(named(side.get(kind), container["name"]) for side in (written, spec)):
                spec.setdefault(kind, []).append(container)
    if spec.get("schedulerName") == written.get("schedulerName"):
        _copy(spec, live, "schedulerName")
    if not spec.get("affinity") and not written.get("affinity"):
        _copy(spec, live, "affinity")
    if spec.get("runtimeClassName") != written.get("runtimeClassName"):
        return  # The rest may have come from the old class.
    selector = live.get("nodeSelector", {})
    for key in selector.keys() - written.get("nodeSelector", {}).keys():
        spec.setdefault("nodeSelector", {}).setdefault(key, selector[key])
    for toleration in live.get("tolerations") or ():
        if toleration not in (written.get("tolerations") or ()):
            spec.setdefault("tolerations", []).append(toleration)


def _copy(spec: k8s.PodSpec, source: Mapping[str, Any], *keys: str) -> None:
    cast("Json", spec).update({key: source[key] for key in keys if key in source})


def _resolve_priority(api: Api, spec: k8s.PodSpec) -> None:
    name = spec.get("priorityClassName")
    for item in api.items(path("scheduling.k8s.io/v1", "priorityclasses")):
        if name_of(item) == name or (not name and item.get("globalDefault")):
            spec.update(priorityClassName=name_of(item), priority=item["value"])
            _copy(spec, item, "preemptionPolicy")


def _apply_runtime_class(spec: k8s.PodSpec, runtime_class: Json) -> None:
    if overhead := runtime_class.get("overhead", {}).get("podFixed"):
        spec["overhead"] = overhead
    scheduling = runtime_class.get("scheduling", {})
    spec.setdefault("nodeSelector", {}).update(scheduling.get("nodeSelector") or {})
    spec.setdefault("tolerations", []).extend(scheduling.get("tolerations") or ())
