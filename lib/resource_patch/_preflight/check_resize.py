"""Check a resize in place: each pod's own node, the quota over all pods, and the LimitRanges."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .._errors import Forbidden, NotFound, Rejected
from .._kube.client import Api
from .._kube.objects import amounts_of, is_finished, name_of, named
from .._kube.pod_totals import as_granted, counted, pod_total
from .._kube.qos import qos_class
from .._kube.units import for_people
from .._reasons.admission import AmountPhrase
from .._reasons.kubelet import Kubelet, KubeletPhrase
from .admission import limit_range, quota
from .admission.dry_run import describe_rejection, is_by_limit_range, is_over_quota
from .admission.namespace import NamespaceLimits
from .change import Change
from .finding import Finding, conclude
from .kubelet import numa, pod_spec
from .largest_fit import Adviser
from .scheduler.read_cluster import Nodes, Pods
from .verdict import Answer, Verdict

if TYPE_CHECKING:
    from .._kube import types as k8s


def check_resize(
    api: Api, change: Change, resized: Sequence[k8s.Pod], *, budget: float = 60
) -> Verdict:
    """Check a resize in place, given the pods as a dry run of `/resize` returned them."""
    with api.time_limit(budget):
        return Resize(api, change).check(resized)


def explain_rejection(api: Api, change: Change, error: Rejected, *, budget: float = 60) -> Verdict:
    """Turn the server's refusal of a resize into a verdict that names what is in the way."""
    reason = str(error)
    if is_over_quota(reason) or is_by_limit_range(reason) or "enough allocatable" in reason:
        with api.time_limit(budget):
            resize = Resize(api, change)
            verdict = resize.check(resize.forecast(), admitted=False)
        if verdict.answer is Answer.DOES_NOT_FIT:
            return verdict
    return conclude(change, [describe_rejection(reason)], {})


class Resize:
    """One change's pods, resized, and what has been read of the cluster for them."""

    def __init__(self, api: Api, change: Change) -> None:
        self.api = api
        self.shared: dict[str, Any] = {}
        self._change = change
        self._live = {name_of(pod): pod for pod in change.pods}
        self._limits = NamespaceLimits(api, change.namespace)
        self._nodes = Nodes(api)
        self._pods = Pods(api)
        self._neighbours: dict[str, dict[tuple[str, str], dict[str, int]]] = {}

    def forecast(self) -> list[k8s.Pod]:
        """Return the pods with the template's amounts, for when the server will not."""
        pods = copy.deepcopy([pod for pod in self._change.pods if not is_finished(pod)])
        for container in (item for pod in pods for item in pod["spec"]["containers"]):
            if wanted := named(self._change.template["spec"]["containers"], container["name"]):
                container["resources"] = wanted.get("resources", {})
                limit_range.set_defaults(container, self._limits)
        return pods

    def check(self, resized: Sequence[k8s.Pod], *, admitted: bool = True) -> Verdict:
        """Run every check. Unless the server has `admitted` these pods, the LimitRanges' too."""
        # Their status still has the old amounts.
        pods: list[k8s.Pod] = [{**pod, "status": {}} for pod in resized]
        findings = [*self._static_managers(pods)]
        findings += (each for pod in pods[:1] for each in pod_spec.findings(self._change, pod))
        for pod in () if admitted else pods:
            findings += limit_range.findings(self._change, pod, self._limits)
        findings += self._quota_findings(pods)
        if denial := self._limits.denials.get("resourcequotas"):
            findings.append(Finding.denied(denial))
        findings += self._node_findings(pods)

        adviser = Adviser(self._change, pods, self._limits, self._is_too_large)
        lower = adviser.lower_to_fit(findings)
        is_blind = any(finding.doubt for finding in findings) or self._limits.denials
        return conclude(self._change, findings, lower, exact=not is_blind)

    def _static_managers(self, pods: Sequence[k8s.Pod]) -> Iterator[Finding]:
        """A kubelet that pins cpu or memory does not change that resource for a Guaranteed pod."""
        guaranteed = [pod for pod in pods if qos_class(pod) == "Guaranteed"]
        try:
            pinned = numa.pinned_by_node(self) if guaranteed else {}
        except Forbidden as error:
            yield Finding.denied(error)
            return
        for pod in guaranteed:
            node, now = pod["spec"].get("nodeName", ""), amounts_of(self._live[name_of(pod)])
            for slot, amount in amounts_of(pod).items():
                if amount != now.get(slot) and slot.resource in pinned.get(node, ()):
                    yield Finding(Kubelet.STATIC_MANAGER(resource=slot.resource, node=node))

    def _is_too_large(self, pods: Sequence[k8s.Pod]) -> bool:
        self.api.check_time()
        findings = (*self._quota_findings(pods), *self._node_findings(pods))
        return any(not finding.doubt for finding in findings)

    def _quota_findings(self, pods: Sequence[k8s.Pod]) -> Iterator[Finding]:
        swaps = [(self._live.get(name_of(pod)), pod) for pod in pods]
        for item in self._limits.quotas():
            yield from map(quota.describe, quota.in_resize(item, swaps))

    def _node_findings(self, pods: Sequence[k8s.Pod]) -> Iterator[Finding]:
        by_node: dict[str, list[k8s.Pod]] = {}
        for pod in pods:
            if node := pod["spec"].get("nodeName"):
                by_node.setdefault(node, []).append(pod)
        growing = {node: self._growing(here) for node, here in by_node.items()}
        try:
            self._nodes.read([node for node in by_node if growing[node]])
        except Forbidden as error:
            yield Finding.denied(error)
            return
        for node, here in by_node.items():
            for resource in growing[node]:
                if finding := self._on_node(node, here, resource):
                    yield finding

    def _growing(self, pods: Sequence[k8s.Pod]) -> list[str]:
        growing: dict[str, None] = {}
        for pod in pods:
            granted = pod_total(as_granted(self._live.get(name_of(pod), pod)))
            growing |= {key: None for key, n in pod_total(pod).items() if n > granted.get(key, 0)}
        return list(growing)

    def _on_node(self, name: str, pods: Sequence[k8s.Pod], resource: str) -> Finding | None:
        """Follow the kubelet: the others' admitted requests and our new ones must fit."""
        if name not in self._nodes.known:
            raise NotFound(f"node {name} does not exist")
        allocatable = self._nodes.known[name].allocatable.get(resource, 0)
        needs = [counted(pod_total(pod)).get(resource, 0) for pod in pods]
        ours = {(self._change.namespace, name_of(pod)) for pod in pods}
        try:
            others = (held for pod, held in self._on(name).items() if pod not in ours)
            taken = sum(held.get(resource, 0) for held in others)
        except Forbidden as error:
            if sum(needs) <= allocatable:
                return Finding.denied(error)
            taken = 0
        if (lack := sum(needs) + taken - allocatable) <= 0:
            return None
        predicate, detail = KubeletPhrase.BEYOND_NODE(node=name), None
        if max(needs) <= allocatable:
            predicate = KubeletPhrase.NOT_NOW(node=name)
            detail = KubeletPhrase.SHORT(amount=for_people(resource, lack))
        reason = Kubelet.NO_ROOM_TO_RESIZE(
            resource=resource,
            amount=for_people(resource, sum(needs)),
            pods=" and ".join(map(name_of, pods)),
            predicate=AmountPhrase.DETAILED(predicate=predicate, detail=detail)
            if detail
            else predicate,
        )
        return Finding(reason, resources=(resource,), predicate=predicate, detail=detail)

    def _on(self, node: str) -> dict[tuple[str, str], dict[str, int]]:
        """Return what each pod on a node holds, by its namespace and name."""
        if node not in self._neighbours:
            self._neighbours[node] = {
                (pod["metadata"]["namespace"], name_of(pod)): counted(pod_total(as_granted(pod)))
                for pod in self._pods.on(node)
            }
        return self._neighbours[node]
