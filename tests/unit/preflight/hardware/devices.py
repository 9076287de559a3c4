"""Ask the rule for device claims about a cluster that is given as a list of objects."""

from resource_patch._preflight.scheduler.plugins.dra.dynamic_resources import DynamicResources
from resource_patch._preflight.scheduler.plugins.dra.read_cluster import Objects

from . import manifests
from .rollouts import NAMESPACE, ask_last, pod

GPU = f"device.attributes['{manifests.DRIVER}']"
FROM_TEMPLATE = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
BY_NAME = [{"name": "gpu", "resourceClaimName": "gpu"}]
_KINDS = (
    *("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate"),
    *("DeviceTaintRule", "ResourceQuota"),
)


def size(name):
    return f"{GPU}.size == '{name}'"


def plain(count, pool="n", **attributes):
    devices = [manifests.device(f"gpu{number}", **attributes) for number in range(count)]
    return manifests.resource_slice(pool, devices)


def wanting(constraints=(), **requests):
    return manifests.template("gpu", manifests.claim_spec(constraints, **requests))


def held(*devices, name="theirs", pool="n", owner=None, users=(), request=None):
    """A claim; it is allocated if it has devices."""
    spec = manifests.claim_spec(r=request or manifests.ask(len(devices) or 1))
    claim = manifests.claim(name, spec, NAMESPACE)
    claim["metadata"]["finalizers"] = [manifests.FINALIZER]
    if owner:
        claim["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": owner}]
    if devices:
        here = {"key": "metadata.name", "operator": "In", "values": [pool]}
        selector = {"nodeSelectorTerms": [{"matchFields": [here]}]}
        claim["status"] = {
            "allocation": {**manifests.allocation(pool, *devices), "nodeSelector": selector},
            "reservedFor": [{"resource": "pods", "name": user} for user in users],
        }
    return claim


def rule(objects, replicas=1, claims=FROM_TEMPLATE, version=""):
    """Return the plugin, and the new pods in the rollout's order."""
    objects = [manifests.device_class(), *objects]
    by_kind = Objects(*([each for each in objects if each["kind"] == kind] for kind in _KINDS))
    new = [pod(f"demo-{n}", resourceClaims=claims) for n in reversed(range(replicas))]
    return DynamicResources(
        by_kind._replace(version=lambda: version), new, [], [], lambda: None
    ), new


def miss_for(*objects, nodes=("n",), replicas=None, **options):
    """Send the replicas to these nodes in turn, and ask about the last."""
    plugin, new = rule(objects, replicas or len(nodes), **options)
    return ask_last(plugin, list(zip(new, nodes, strict=False)))
