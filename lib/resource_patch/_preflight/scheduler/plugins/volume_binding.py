"""Each claim must exist, and its volume be within the node's reach: local storage pins a pod."""

from __future__ import annotations

from ...._kube.objects import Obj, dig, is_terminating, name_of
from ...._kube.selectors import node_matches
from ...._reasons import Common
from ...finding import Finding
from ..model import Node, Pod
from ..plugin import Filter, Inputs
from ..storage import Claim, Storage

_NO_PROVISIONER = "kubernetes.io/no-provisioner"


def load(inputs: Inputs) -> Filter:
    """Return the rule."""
    return Filter(lambda pod, node, _: judge(pod, node, inputs.storage), reads=True)


def judge(pod: Pod, node: Node, storage: Storage) -> Finding | None:
    """Name the first claim in the way, or else the first that leaves a doubt."""
    misses = (_judge_claim(pod, claim, node, storage) for claim in storage.claims(pod))
    return min(filter(None, misses), key=lambda miss: miss.doubt, default=None)


def _judge_claim(pod: Pod, claim: Claim, node: Node, storage: Storage) -> Finding | None:
    if claim.manifest is None:
        return Finding(
            Common.VERBATIM(cause=f"volume claim {claim.name} does not exist", way_out="create it")
        )
    if is_terminating(claim.manifest):
        return Finding(
            Common.VERBATIM(
                cause=f"volume claim {claim.name} is being deleted", way_out="create it again"
            )
        )
    volume_name = claim.exists and claim.manifest["spec"].get("volumeName")
    if not volume_name:
        return _judge_unbound(pod, claim, claim.manifest, node, storage)
    if claim.volume is None or dig(claim.manifest, "status", "phase") == "Lost":
        return Finding(
            Common.VERBATIM(
                cause=f"claim {claim.name} has lost its volume {volume_name}", way_out="restore it"
            )
        )
    required = dig(claim.volume, "spec", "nodeAffinity", "required")
    # The scheduler shows a volume's terms only the node's labels.
    if required is None or node_matches(required, node, fields=False):
        return None
    return Finding(
        Common.VERBATIM(
            cause=f"volume {volume_name} is out of reach of {node.name}", way_out="restore its node"
        )
    )


def _judge_unbound(
    pod: Pod, claim: Claim, manifest: Obj, node: Node, storage: Storage
) -> Finding | None:
    """Trust a provisioner to make a volume wherever its class allows."""
    storage_class = storage.class_of(manifest)
    unbound = f"volume claim {claim.name} is not bound yet"
    is_static = storage_class is None or storage_class["provisioner"] == _NO_PROVISIONER
    class_name = (
        name_of(storage_class) if storage_class else manifest["spec"].get("storageClassName")
    )
    if is_static and not storage.has_free_volume(class_name or ""):
        if class_name and storage_class is None:
            return Finding(
                Common.VERBATIM(
                    cause=f"StorageClass {class_name} does not exist",
                    way_out="create it or name another",
                )
            )
        return Finding(
            Common.VERBATIM(
                cause=f"no volume is free for claim {claim.name}",
                way_out="add one or name a StorageClass",
            )
        )
    if storage_class is None or (
        claim.exists and storage_class.get("volumeBindingMode") != "WaitForFirstConsumer"
    ):
        # That is enough to dismiss a rival, but our claim may be bound in time.
        return Finding(Common.VERBATIM(cause=unbound, way_out=""), doubt=pod.key.is_new)
    if is_static:
        return Finding(Common.VERBATIM(cause=unbound, way_out=""), doubt=True)
    selected = dig(manifest, "metadata", "annotations", "volume.kubernetes.io/selected-node")
    if selected not in (None, node.name):
        return Finding(
            Common.VERBATIM(
                cause=f"volume claim {claim.name} is being provisioned on {selected}",
                way_out="try again later",
            )
        )
    topologies = storage_class.get("allowedTopologies")
    if not topologies or any(_is_within(topology, node) for topology in topologies):
        return None
    cause = f"StorageClass {name_of(storage_class)} does not provision on {node.name}"
    return Finding(Common.VERBATIM(cause=cause, way_out="add a node where it does"))


def _is_within(topology: Obj, node: Node) -> bool:
    wanted = topology.get("matchLabelExpressions") or ()
    return bool(wanted) and all(node.labels.get(item["key"]) in item["values"] for item in wanted)
