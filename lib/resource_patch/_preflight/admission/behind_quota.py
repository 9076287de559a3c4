"""Learn what admission makes of a pod whose dry run a ResourceQuota refuses.

The server charges a dry run on top of the pod that it would replace, so this is usual. Quota comes
last in admission: all else has accepted the pod, and the refusal gives the pod's real totals.
"""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from ..._kube import kinds
from ..._kube.amounts import amounts_of
from ..._kube.client import Api
from ..._kube.objects import (
    APPLICATION_LABEL,
    ROLE_LABEL,
    SIDES,
    Side,
    is_placed,
    name_of,
    named,
    resources_of,
)
from ..._kube.pod_totals import all_containers, milli, pod_total
from ..._kube.units import count, from_count, grain
from ..._quantity import Quantity
from ..change import Change
from .limit_range import minimum, set_defaults
from .namespace import NamespaceLimits
from .quota import POD_COUNTS, lacks_pods, split_key

if TYPE_CHECKING:
    from ..._kube import types as k8s
    from ..types import LimitRange

Create = Callable[["k8s.Pod"], "k8s.Pod | str"]
"""Makes a dry run, and returns the admitted pod or the server's refusal."""

_TOTALS = re.compile(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)")
_AGGREGATE = re.compile(r"requests\[(\w+)\][^[]* aggregate container requests of ([\w.]+)")
_ATTEMPTS = 3
"""A refusal names only one quota, so another quota may refuse the next attempt."""


def reveal(
    create: Create, change: Change, sent: k8s.Pod, limits: NamespaceLimits, refusal: str
) -> tuple[k8s.Pod, bool] | None:
    """Send a pod that the quota accepts, and restore our amounts in the pod that comes back.

    Returns the admitted pod, and whether it is certain: it is not if admission changes amounts.
    """
    unscoped = (q for q in limits.quotas() if not q["spec"].keys() & {"scopes", "scopeSelector"})
    if any(lacks_pods(quota, 1) for quota in unscoped):
        return None
    attempt = functools.partial(_reveal, create, change, sent, limits, refusal)
    revealed = attempt(())  # Usually enough, and it saves reading the LimitRanges.
    if (revealed and revealed[1]) or not limits.limit_ranges():
        return revealed
    return attempt(limits.limit_ranges())


def _reveal(
    create: Create,
    change: Change,
    sent: k8s.Pod,
    limits: NamespaceLimits,
    refusal: str,
    limit_ranges: Sequence[LimitRange],
) -> tuple[k8s.Pod, bool] | None:
    full = copy.deepcopy(sent)
    for container in all_containers(full):
        set_defaults(container, limit_ranges)
    smaller, lowered = copy.deepcopy(full), set[str]()
    answer: k8s.Pod | str = refusal
    for _ in range(_ATTEMPTS):
        factors, scopes = _factors(smaller, answer), _scopes(limits, answer)
        if not factors:  # The quota has no room for any pod, but may not apply to every pod.
            if "NotTerminating" in scopes:
                smaller["spec"]["activeDeadlineSeconds"] = 3600
            elif "NotBestEffort" in scopes:
                factors = dict.fromkeys(("cpu", "memory"), Fraction(0))
            else:
                return None
        for resource, factor in factors.items():
            _scale(smaller, resource, factor, minimum(limit_ranges, resource))
        lowered.update(factors)
        if not isinstance(answer := create(smaller), str):
            answer["spec"].pop("activeDeadlineSeconds", None)  # No StatefulSet has one.
            is_kept = _put_back(answer, smaller, full, lowered)
            has_our_totals = not correct(answer, refusal)
            return answer, is_kept and has_our_totals and _live_pods_agree(change, lowered)
    return None


def guard_with_last_pod(api: Api, namespace: str, application: str, refusal: str) -> k8s.Pod | None:
    """Return the application's guard, if the quota that refused would allow a pod without it."""
    if {left for (_, key), (_, left) in _totals(refusal).items() if key.endswith("pods")} != {0}:
        return None
    labels = {APPLICATION_LABEL: application, ROLE_LABEL: "guard"}
    return next(filter(is_placed, api.items(kinds.POD, namespace, labels=labels)), None)


def is_left_as_sent(change: Change, sent: k8s.Pod) -> bool:
    """Report whether admission has given the live pods no other containers or amounts."""
    resources = {slot.resource for slot in amounts_of(sent)}
    has_more = any(len(all_containers(live)) > len(all_containers(sent)) for live in change.pods)
    return not has_more and _live_pods_agree(change, resources)


def correct(pod: k8s.Pod, refusal: str) -> bool:
    """Give a pod the totals that a quota's refusal shows, and report whether it had others."""
    is_changed = False
    # Overhead counts towards the limits too, so the requests come first.
    for (side, resource), (requested, _) in sorted(_totals(refusal).items(), reverse=True):
        if resource not in POD_COUNTS:
            foreseen = pod_total(pod, side).get(resource, 0)
            is_changed |= _add(pod, side, resource, requested - foreseen)
    return is_changed


def correct_by_validation(create: Create, sent: k8s.Pod, pod: k8s.Pod) -> None:
    """Give a pod the cpu and memory requests that admission would, on Kubernetes 1.34 and later.

    Validation comes before quota, and says what the containers ask for in all if the pod-level
    requests are below that.
    """
    nothing: k8s.ResourceRequirements = {"requests": {"cpu": "0", "memory": "0"}}
    answer = create({**sent, "spec": {**sent["spec"], "resources": nothing}})
    foreseen = pod_total(pod, overhead=False)
    for resource, text in _AGGREGATE.findall(answer) if isinstance(answer, str) else ():
        _add(pod, "requests", resource, milli(text) - foreseen.get(resource, 0))


def _totals(refusal: str) -> dict[tuple[Side, str], tuple[int, int]]:
    """Return what the pod needs and what is left of each amount that a quota lacks."""
    match = _TOTALS.search(refusal)
    if match is None:
        return {}
    needed, used, hard = (
        {key: milli(text) for key, text in re.findall(r"([^,=]+)=([^,]+)", part)}
        for part in match.groups()[1:]
    )
    return {split_key(key): (needed[key], hard[key] - used.get(key, 0)) for key in needed}


def _scopes(limits: NamespaceLimits, refusal: str) -> list[str]:
    match = _TOTALS.search(refusal)
    quotas = (each for each in limits.quotas() if match and name_of(each) == match[1])
    return [scope for quota in quotas for scope in quota["spec"].get("scopes", ())]


def _factors(pod: k8s.Pod, refusal: str) -> dict[str, Fraction]:
    """Return by how much to scale each resource, or nothing if no smaller pod would pass."""
    factors: dict[str, Fraction] = {}
    for (side, resource), (needed, left) in _totals(refusal).items():
        ours = pod_total(pod, side).get(resource, 0)
        room = max(left, 0) - max(needed - ours, 0)
        if not ours:
            return {}
        factors[resource] = min(Fraction(max(room, 0), ours), factors.get(resource, Fraction(1)))
    return factors


def _scale(pod: k8s.Pod, resource: str, factor: Fraction, least: int) -> None:
    """Scale requests and limits alike, which keeps their ratio."""
    step = grain(resource)
    for container in all_containers(pod):
        for amounts in (resources_of(container, side) for side in SIDES):
            if resource in amounts:
                scaled = count(resource, Quantity(amounts[resource])) * factor // step * step
                amounts[resource] = str(from_count(resource, max(scaled, least)))


def _put_back(admitted: k8s.Pod, smaller: k8s.Pod, full: k8s.Pod, lowered: set[str]) -> bool:
    """Restore the lowered amounts, and report whether admission had left them as they were sent."""
    is_kept = True
    for tried, wanted in zip(all_containers(smaller), all_containers(full), strict=True):
        got = named(all_containers(admitted), tried["name"]) or tried
        for resource in lowered.intersection(resources_of(tried, "requests")):
            for side in SIDES:
                before, after = (resources_of(each, side).get(resource) for each in (tried, got))
                is_kept &= (before and milli(before)) == (after and milli(after))
                if before:
                    resources_of(got, side)[resource] = resources_of(wanted, side)[resource]
    return is_kept


def _live_pods_agree(change: Change, resources: set[str]) -> bool:
    """Report whether the live pods have their template's amounts.

    A webhook that scales amounts leaves a zero unchanged, so a smaller pod may not reveal it.
    """
    written = amounts_of(change.live_template)
    return all(
        amount == written.get(slot, amount)
        for pod in change.updated_pods
        for slot, amount in amounts_of(pod).items()
        if slot.resource in resources
    )


def _add(pod: k8s.Pod, side: Side, resource: str, thousandths: int) -> bool:
    """Add to a pod's total, in a field that the search for the largest amount does not change."""
    if thousandths:
        amounts = pod["spec"].setdefault("overhead", {})
        if side == "limits":  # The first container is Juju's own.
            amounts = pod["spec"]["containers"][0].setdefault("resources", {}).setdefault(side, {})
        amounts[resource] = f"{milli(amounts.get(resource, '0')) + thousandths}m"
    return bool(thousandths)
