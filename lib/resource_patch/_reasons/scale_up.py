"""Reasons that come from asking an autoscaler for a node."""

from . import Code


class ScaleUp(Code):
    """No node has room for a new pod, on a cluster that adds nodes on demand."""

    WAITING = "waiting for the autoscaler to add a node for {size}"
    """The unit keeps running at its old size."""
    POSSIBLE = "no node fits {size} now, but the autoscaler may add one"
    """No node has been asked for yet."""
    AT_MAXIMUM = "no node fits {size}, and every node group is at its maximum"
    POOL_LIMIT = "no node fits {size}, and NodePool {pool:name} is too near its {resource} limit"
    VOLUME_PINS = "no node fits {size}, and a volume pins {pod:name} to its node"
    TEMPLATE_PINS = "no node fits {size}, and {pod:name} is pinned to a node by name"
    DECLINED = "the autoscaler adds no node for {size}: {why}"
    """The autoscaler is asked again after an hour, or when the values change."""
    TIMED_OUT = "no node came for {size} in time: {why}"
    """`scale_up_timeout` has passed. The autoscaler is asked again after an hour."""
    NO_ANSWER = "no node came for {size} in time, and the autoscaler gave no reason"
    PLACEHOLDER_REFUSED = (
        "cannot ask for a node: {why:name}",
        "to go ahead without one, set the pre-flight policy to warn",
    )
    """A quota or a policy refuses the placeholder pods. The log has the whole message."""
    WOULD_PREEMPT = (
        "cannot ask for a node: a placeholder could preempt {pod:name}",
        "add a node yourself",
    )
    """A placeholder gets the cluster's default priority, which is above that pod's."""
