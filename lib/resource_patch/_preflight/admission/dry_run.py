"""Ask the server whether it would admit the new pod, with a dry run that leaves nothing behind."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from ..._errors import Forbidden, Rejected, Unavailable
from ..._kube.client import Api, path
from ..._kube.objects import name_of
from ..._reasons.admission import Admission, LimitRange, Quota
from ..change import Change
from ..finding import Finding
from . import limit_range
from .forecast import correct, forecast
from .namespace import NamespaceLimits

if TYPE_CHECKING:
    from ..._kube import types as k8s

_PREFIX = re.compile(r'^(pods|Pod) "[^"]*" is (forbidden|invalid): (pod rejected: )?')
_BY_LIMIT_RANGE = re.compile(r"(minimum|maximum) \S+ usage per |max limit to request ratio per ")
_ABOVE_LIMIT = re.compile(r"must be (less than or )?equal to \S+ limit")


class DryRun(NamedTuple):
    """What came of the dry run."""

    pod: k8s.Pod | None
    """The pod as the server returned it or, failing that, as we expect that it would."""
    findings: list[Finding]
    within_quota: bool = False
    """Whether the quotas have room for this pod even on top of the live ones."""


def admit(api: Api, change: Change, pod: k8s.Pod, limits: NamespaceLimits) -> DryRun:
    """Try the pod that the controller would send."""
    # The replica's own name is taken, and a dry run reports that only after admission.
    metadata = {key: value for key, value in pod["metadata"].items() if key != "name"}
    sent = {**pod, "metadata": {**metadata, "generateName": f"{name_of(change.statefulset)}-"}}
    try:
        admitted: k8s.Pod = api.dry_run_create(path("v1", "pods", namespace=change.namespace), sent)
    except Forbidden as error:
        return _unasked(api, change, pod, limits, Finding.denied(error))
    except Rejected as error:
        reason = str(error)
    else:
        return DryRun({**admitted, "status": {}}, [], True)

    if webhook := re.search(r'admission webhook "([^"]+)" does not support dry run', reason):
        doubt = Finding(Admission.NO_DRY_RUN(webhook=webhook[1]), doubt=True)
        return _unasked(api, change, pod, limits, doubt)
    if not is_over_quota(reason) and not is_by_limit_range(reason):
        return DryRun(None, [describe_rejection(reason)])
    try:
        expected = forecast(api, change, pod, limits)
    except Forbidden as error:
        doubt = Finding.denied(error)
        return DryRun(None, [doubt if is_over_quota(reason) else describe_rejection(reason)])
    if is_over_quota(reason):
        # Quota comes last in admission, so everything else has accepted the pod.
        correct(expected, reason)
        unread = limits.denials.get("limitranges")
        return DryRun(expected, [Finding.denied(unread)] if unread else [])
    if findings := limit_range.findings(change, expected, limits):
        return DryRun(expected, findings)
    return DryRun(None, [describe_rejection(reason)])


def _unasked(
    api: Api, change: Change, pod: k8s.Pod, limits: NamespaceLimits, doubt: Finding
) -> DryRun:
    try:
        expected = forecast(api, change, pod, limits)
    except Forbidden:
        return DryRun(None, [doubt])
    return DryRun(expected, [doubt, *limit_range.findings(change, expected, limits)])


def is_over_quota(reason: str) -> bool:
    """Report whether a refusal is for the want of quota."""
    return _PREFIX.sub("", reason).startswith("exceeded quota: ")


def is_by_limit_range(reason: str) -> bool:
    """Report whether a refusal may come from a LimitRange's bound or default."""
    return bool(_BY_LIMIT_RANGE.search(reason) or _ABOVE_LIMIT.search(reason))


def describe_rejection(message: str) -> Finding:
    """Put the server's refusal of a pod in the form of a status."""
    reason = _PREFIX.sub("", message)
    if uncounted := re.match(r"status unknown for quota: ([^,\s]+)", reason):
        raise Unavailable(f"ResourceQuota {uncounted[1]} has not been counted yet")
    if unset := re.match(r"failed quota: (\S+): must specify (\S+) for: ([^;\s]+)", reason):
        containers = unset[3].replace(",", ", ")
        return Finding(Quota.NEEDS_AMOUNT(quota=unset[1], key=unset[2], containers=containers))
    if exceeded := re.match(r"exceeded quota: ([^,\s]+), (.*)", reason):
        return Finding(Quota.EXCEEDED(quota=exceeded[1], totals=exceeded[2]))
    if missing := re.match(r"no PriorityClass with name (\S+) was found", reason):
        return Finding(Admission.NO_CLASS(kind="PriorityClass", name=missing[1]))
    if missing := re.match(r'RuntimeClass "([^"]+)" not found', reason):
        return Finding(Admission.NO_CLASS(kind="RuntimeClass", name=missing[1]))
    if _BY_LIMIT_RANGE.search(reason):
        return Finding(LimitRange.REFUSED(message=reason))
    return Finding(Admission.REFUSED(message=reason))
