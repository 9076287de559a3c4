"""What a cluster is like before the change. The units run under any combination of these.

Each runs up to its `yield` before the application is deployed, and on from there once it serves.
"""

from tests.sandbox.juju_layout import TRUSTED_RULES

_CORE = "pods pods/resize services nodes namespaces limitranges resourcequotas podtemplates"
_CORE += " persistentvolumes persistentvolumeclaims"
_GROUPS = "apps storage.k8s.io scheduling.k8s.io node.k8s.io resource.k8s.io policy"


def limit_range_has_a_minimum(site):
    site.add_limit_range("minimum", min={"memory": "4Mi", "cpu": "10m"})
    yield


def limit_range_has_a_ratio(site):
    site.add_limit_range("ratio", maxLimitRequestRatio={"memory": "16"})
    yield


def quota_has_room(site):
    site.add_limit_range("defaults")
    site.add_quota("roomy", {"requests.memory": "40Gi", "limits.memory": "60Gi", "pods": "10"})
    yield


def policy_wants_probes(site):
    site.enforce("probes")
    yield


def policy_wants_limits(site):
    site.enforce("limits")
    yield


def policy_wants_labels(site):
    site.enforce("labels")
    yield


def only_controllers_create_pods(site):
    site.enforce("creators")
    yield


def webhook_injects_a_sidecar(site):
    def inject(pod):
        probe = {"tcpSocket": {"port": 15021}}
        amounts = {"memory": "16Mi", "cpu": "10m"}
        sidecar = {"name": "mesh", "image": "registry.invalid/mesh:1"}
        sidecar |= {"livenessProbe": probe, "readinessProbe": probe}
        sidecar["resources"] = {"requests": amounts, "limits": amounts}
        pod["spec"]["containers"].append(sidecar)

    site.add_webhook(inject)
    yield


def webhook_adds_the_needed_toleration(site):
    def tolerate(pod):
        if not site.is_guard(pod):
            pod["spec"].setdefault("tolerations", []).append({"key": "team", "operator": "Exists"})

    site.taints.append({"key": "team", "effect": "NoSchedule"})
    site.add_webhook(tolerate)
    yield


def old_node_is_tainted(site):
    yield
    pressure = {"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}
    site.cluster.patch("Node", site.nodes[0], {"spec": {"taints": [*site.taints, pressure]}})
    site.add_node()


def clock_is_skewed(site):
    site.clock_skew = site.random.choice([-600, -150, -30, 30, 90, 150])
    # The Job controller counts its back-off from a failed pod's own time, so a guard returns late.
    site.patience += max(site.clock_skew, 0)
    yield


def rights_end_at_the_model(site):
    site.has_only_its_model = True
    yield


def events_may_not_be_read(site):
    site.rules = [
        {"apiGroups": [""], "resources": _CORE.split(), "verbs": ["*"]},
        {**TRUSTED_RULES[0], "apiGroups": [*_GROUPS.split(), "batch"]},
    ]
    yield


def hooks_are_killed(site):
    site.kills = [site.random.randrange(1, 50) for _ in range(3)]
    yield


def pods_start_in_order(site):
    site.is_ordered = True
    yield


HINDRANCES = (
    *(limit_range_has_a_minimum, limit_range_has_a_ratio, quota_has_room),
    *(policy_wants_probes, policy_wants_limits, policy_wants_labels, only_controllers_create_pods),
    *(webhook_injects_a_sidecar, webhook_adds_the_needed_toleration, old_node_is_tainted),
    *(clock_is_skewed, rights_end_at_the_model, events_may_not_be_read),
    *(hooks_are_killed, pods_start_in_order),
)
"""None of these is a reason not to start a change."""


def policy_forbids_jobs(site):
    site.enforce("no-jobs")
    yield


def jobs_are_not_ours_to_create(site):
    site.rules = [{**TRUSTED_RULES[0], "apiGroups": ["", *_GROUPS.split()]}]
    yield


def quota_of_pods_is_full(site):
    yield
    site.add_quota("full", {"pods": str(site.units)})


def no_pod_slot_is_free(site):
    site.slots = site.units
    yield


OBSTACLES = (
    *(policy_forbids_jobs, jobs_are_not_ours_to_create),
    *(quota_of_pods_is_full, no_pod_slot_is_free),
)
"""Under these, there may be no way to run a guard."""
