"""Read the objects of dynamic resource allocation, and turn them into a `ClaimTracker`."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ....._errors import Forbidden
from ....._kube import kinds
from ....._kube.objects import name_of
from ....._reasons.dra import DeviceClaim, DeviceDoubt, DevicePhrase
from ....finding import Aborted, Uncertain
from ...model import Node, Pod
from ...plugin import Inputs, first_served
from . import extended
from .allocator import Allocator
from .claim_tracker import ClaimTracker, TrackedClaim, WaitingPod, holding_of, owning_pod
from .claims import Evaluate, Request, read_requests
from .inventory import Inventory, NodeMatcher

if TYPE_CHECKING:
    from ....._kube import types as k8s
    from ....types import ResourceQuota
    from . import types

_TAINT_RULES = [
    kinds.Kind(f"resource.k8s.io/{version}", "devicetaintrules")
    for version in ("v1alpha3", "v1", "v1beta2")
]
"""v1alpha3 comes first: the others are often served without this kind, which costs two requests."""


class Objects(NamedTuple):
    """What the API server holds. Templates and quotas are those of our namespace."""

    classes: Sequence[types.DeviceClass] = ()
    slices: Sequence[types.ResourceSlice] = ()
    claims: Sequence[types.ResourceClaim] = ()
    templates: Sequence[types.ResourceClaimTemplate] = ()
    taint_rules: Sequence[k8s.AnyObject] = ()
    quotas: Sequence[ResourceQuota] = ()
    version: Callable[[], str] = str
    """Asks for the scheduler's version, which few checks need."""


def fetch(inputs: Inputs) -> Objects:
    """Read what is needed to allocate our new pods' claims."""
    api, pod = inputs.api, inputs.new[0].manifest
    namespace = pod["metadata"]["namespace"]
    classes = extended.device_classes(inputs)
    if classes is None:
        raise Uncertain(DeviceDoubt.NOT_SERVED(api=kinds.DEVICE_CLASS.api_version))
    templated = any(
        entry.get("resourceClaimTemplateName") for entry in pod["spec"].get("resourceClaims", ())
    )
    templates = api.items(kinds.RESOURCE_CLAIM_TEMPLATE, namespace)
    quotas = api.items(kinds.RESOURCE_QUOTA, namespace)
    return Objects(
        classes=classes,
        slices=[_slim(each) for each in api.items(kinds.RESOURCE_SLICE)],
        claims=[_slim(claim) for claim in api.items(kinds.RESOURCE_CLAIM)],
        templates=list(templates) if templated else (),
        taint_rules=list(first_served(api, *_TAINT_RULES) or ()),
        quotas=list(quotas) if templated or extended.served(inputs) else (),
        version=functools.cache(lambda: _version(inputs)),
    )


def _slim(obj: k8s.AnyObject) -> k8s.AnyObject:
    obj["metadata"].pop("managedFields", None)
    return obj


def _version(inputs: Inputs) -> str:
    """Return the newest kubelet's version, as a lower bound on the scheduler's."""
    try:
        page = itertools.islice(inputs.api.items(kinds.NODE), inputs.api.page_size)
        versions = {Node.of(node).kubelet_version for node in page}
    except Forbidden:
        return ""  # Then every version's behaviour counts.
    return max(versions, key=lambda text: [*map(int, re.findall(r"[0-9]+", text))], default="")


def template_specs(objects: Objects, pod: k8s.Pod) -> dict[str, types.ClaimSpec]:
    """Return the spec of each claim that would be made for a pod, by its name in the pod."""
    templates = {name_of(template): template for template in objects.templates}
    specs: dict[str, types.ClaimSpec] = {}
    for entry in pod["spec"].get("resourceClaims", ()):
        if name := entry.get("resourceClaimTemplateName"):
            if name not in templates:
                user = DevicePhrase.CLAIM(claim=entry["name"])
                raise Aborted(
                    DeviceClaim.MISSING(user=user, kind="ResourceClaimTemplate", name=name)
                )
            specs[entry["name"]] = templates[name]["spec"]["spec"]
    return specs


def tracker_of(
    objects: Objects,
    new: Pod,
    our_pods: set[str],
    waiting: Sequence[Pod],
    node_matches: NodeMatcher,
    tick: Callable[[], None],
) -> ClaimTracker:
    """Set a new pod's claims against the cluster's.

    Raises:
        Aborted: if the scheduler would refuse the claims on every node.
        Uncertain: if they use something that we cannot predict.
    """
    pod, namespace = new.manifest, new.key.namespace
    serving = extended.classes_by_resource(objects.classes)
    classes = {name_of(each): each for each in objects.classes}
    by_name = {(each["metadata"]["namespace"], name_of(each)): each for each in objects.claims}
    evaluate = _lazy_evaluator()

    @functools.cache
    def requests_for(amounts: extended.Amounts) -> list[Request]:
        return read_requests("", extended.claim_for(amounts, serving), classes, evaluate)

    templated = template_specs(objects, pod)
    claims: dict[str | tuple[str, str], TrackedClaim] = {}
    for entry in pod["spec"].get("resourceClaims", ()):
        name = entry["name"]
        if name in templated:
            claims[name] = TrackedClaim(
                name, read_requests(name, templated[name], classes, evaluate)
            )
            continue
        key = namespace, entry["resourceClaimName"]
        user = DevicePhrase.CLAIM(claim=name)
        if key not in by_name:
            raise Aborted(DeviceClaim.MISSING(user=user, kind="ResourceClaim", name=key[1]))
        if "deletionTimestamp" in by_name[key]["metadata"]:
            raise Aborted(DeviceClaim.DELETED(user=user, name=key[1]))
        holding = holding_of(by_name[key], namespace, our_pods)
        stays = holding is not None and holding.holders is None
        requests = [] if stays else read_requests(name, by_name[key]["spec"], classes, evaluate)
        selector = by_name[key].get("status", {}).get("allocation", {}).get("nodeSelector")
        claims.setdefault(key, TrackedClaim(name, requests, True, holding, selector))

    holdings = [each for c in objects.claims if (each := holding_of(c, namespace, our_pods))]
    others: dict[tuple[str, str], WaitingPod] = {}
    for key, user in _users(by_name, [each.manifest for each in waiting]).items():
        is_ours = key in claims or (key[0] == namespace and user in our_pods)
        if is_ours or "allocation" in by_name[key].get("status", {}):
            continue
        other = others.setdefault((key[0], user), WaitingPod((key[0], user), []))
        try:
            other.requests.extend(
                read_requests("/".join(key), by_name[key]["spec"], classes, evaluate)
            )
        except Aborted:
            continue  # It can never be allocated.
        except Uncertain as error:
            other.unknown = error.reason
    for each in waiting:
        is_ours = each.key.namespace == namespace and each.name in our_pods
        if not is_ours and (requests := requests_for(tuple(each.requests.items()))):
            others.setdefault(each.key[:2], WaitingPod(each.key[:2], [])).requests.extend(requests)

    inventory = Inventory(objects.slices, objects.taint_rules, node_matches, objects.version)
    allocator = functools.partial(Allocator, tick=tick, version=objects.version)
    return ClaimTracker(
        inventory,
        list(claims.values()),
        holdings,
        list(others.values()),
        allocator,
        requests_for,
        tuple(new.requests.items()),
    )


def _users(
    claims: dict[tuple[str, str], types.ResourceClaim], waiting: Iterable[k8s.Pod]
) -> dict[tuple[str, str], str]:
    """Name, for each claim, the pod that it was made for or a waiting pod that refers to it."""
    users = {key: owner for key, claim in claims.items() if (owner := owning_pod(claim))}
    for pod in waiting:
        for entry in pod["spec"].get("resourceClaims", ()):
            key = pod["metadata"]["namespace"], entry.get("resourceClaimName", "")
            if key in claims:
                users[key] = name_of(pod)
    return users


def _load_cel() -> Evaluate:
    try:
        from .cel import Evaluator
    except ImportError as error:
        raise Uncertain(DeviceDoubt.NO_EXTRA()) from error
    return Evaluator().matches


def _lazy_evaluator() -> Evaluate:
    """Load CEL at the first selector, so that a claim without one works without the extra."""
    answers: dict[tuple[str, int], bool] = {}
    load = functools.cache(_load_cel)

    def evaluate(expression: str, driver: str, device: types.DeviceSpec) -> bool:
        key = expression, id(device)  # The inventory keeps every device alive.
        if key not in answers:
            answers[key] = load()(expression, driver, device)
        return answers[key]

    return evaluate
