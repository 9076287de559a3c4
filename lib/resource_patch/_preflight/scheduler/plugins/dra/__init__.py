"""The DynamicResources plugin: device claims (resource.k8s.io/v1)."""

from __future__ import annotations

from ....finding import Finding
from ... import discovery
from ...plugin import Filter, Inputs
from . import extended


def load(inputs: Inputs) -> Filter | None:
    """Read the cluster's devices and claims, if our new pods need a claim."""
    pod = inputs.new[0]
    if not (pod.spec.get("resourceClaims") or extended.served(inputs)):
        return None

    from . import read_cluster
    from .dynamic_resources import DynamicResources
    from .errors import Unsupported

    try:
        objects = discovery.once(inputs, __name__, lambda: read_cluster.fetch(inputs))
    except Unsupported as error:
        doubt = Finding(error.reason, doubt=True)
        return Filter(lambda _pod, _node, _usage: doubt, binds_others=False)
    plugin = DynamicResources(
        objects, inputs.new, inputs.old, inputs.waiting, inputs.api.check_time
    )
    return Filter(
        plugin, twin=plugin.twin, local=plugin.is_local, aborts=plugin.can_abort, binds_others=False
    )
