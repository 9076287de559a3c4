"""Ask the server whether it would admit the new pod, with a dry run that leaves nothing behind."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..._errors import Forbidden, Rejected, Unavailable
from ..._kube.client import Api, path
from ..._kube.objects import Obj, name_of
from ..._reasons import Common
from ..change import Change
from ..finding import Finding
from . import limit_range
from .forecast import correct, forecast
from .namespace import NamespaceLimits

_PREFIX = re.compile(r'^(pods|Pod) "[^"]*" is (forbidden|invalid): (pod rejected: )?')
_BY_LIMIT_RANGE = re.compile(r"(minimum|maximum) \S+ usage per |max limit to request ratio per ")
_ABOVE_LIMIT = re.compile(r"must be (less than or )?equal to \S+ limit")


class Admission(NamedTuple):
    """What came of the dry run."""

    pod: Obj | None
    """The pod as the server returned it or, failing that, as we expect that it would."""
    findings: list[Finding]
    within_quota: bool = False
    """Whether the quotas have room for this pod even on top of the live ones."""


def admit(api: Api, change: Change, pod: Obj, limits: NamespaceLimits) -> Admission:
    """Try the pod that the controller would send."""
    # The replica's own name is taken, and a dry run reports that only after admission.
    metadata = {key: value for key, value in pod["metadata"].items() if key != "name"}
    sent = {**pod, "metadata": {**metadata, "generateName": f"{name_of(change.statefulset)}-"}}
    try:
        admitted = api.dry_run_create(path("v1", "pods", namespace=change.namespace), sent)
    except Forbidden as error:
        return _unasked(api, change, pod, limits, Finding.denied(error))
    except Rejected as error:
        reason = str(error)
    else:
        return Admission({"metadata": admitted["metadata"], "spec": admitted["spec"]}, [], True)

    if "does not support dry run" in reason:
        return _unasked(
            api, change, pod, limits, Finding(Common.VERBATIM(cause=reason, way_out=""), doubt=True)
        )
    if not is_over_quota(reason) and not is_by_limit_range(reason):
        return Admission(None, [describe_rejection(reason)])
    try:
        expected = forecast(api, change, pod, limits)
    except Forbidden as error:
        doubt = Finding.denied(error)
        return Admission(None, [doubt if is_over_quota(reason) else describe_rejection(reason)])
    if is_over_quota(reason):
        # Quota comes last in admission, so everything else has accepted the pod.
        correct(expected, reason)
        unread = limits.denials.get("limitranges")
        return Admission(expected, [Finding.denied(unread)] if unread else [])
    if findings := limit_range_findings(change, expected, limits):
        return Admission(expected, findings)
    return Admission(None, [describe_rejection(reason)])


def _unasked(
    api: Api, change: Change, pod: Obj, limits: NamespaceLimits, doubt: Finding
) -> Admission:
    try:
        expected = forecast(api, change, pod, limits)
    except Forbidden:
        return Admission(None, [doubt])
    return Admission(expected, [doubt, *limit_range_findings(change, expected, limits)])


def limit_range_findings(change: Change, pod: Obj, limits: NamespaceLimits) -> list[Finding]:
    """Name each LimitRange that a pod breaks."""
    found = limit_range.breaches(pod, limits.limit_ranges())
    return [limit_range.describe(breach, change, pod) for breach in found]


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
        cause = f"ResourceQuota {unset[1]} needs {unset[2]} on {unset[3].replace(',', ', ')}"
        return Finding(Common.VERBATIM(cause=cause, way_out="add a LimitRange with defaults"))
    if exceeded := re.match(r"exceeded quota: ([^,\s]+), (.*)", reason):
        return Finding(
            Common.VERBATIM(
                cause=f"ResourceQuota {exceeded[1]} is exceeded: {exceeded[2]}",
                way_out="raise the quota",
            )
        )
    if missing := re.match(r"no PriorityClass with name (\S+) was found", reason):
        return Finding(
            Common.VERBATIM(
                cause=f"PriorityClass {missing[1]} does not exist",
                way_out="create it or name another",
            )
        )
    if missing := re.match(r'RuntimeClass "([^"]+)" not found', reason):
        return Finding(
            Common.VERBATIM(
                cause=f"RuntimeClass {missing[1]} does not exist",
                way_out="create it or name another",
            )
        )
    if _BY_LIMIT_RANGE.search(reason):
        return Finding(
            Common.VERBATIM(
                cause=f"a LimitRange refuses the pod: {reason}", way_out="change the amount"
            )
        )
    return Finding(Common.VERBATIM(cause=f"pod refused: {reason}", way_out="see juju debug-log"))
