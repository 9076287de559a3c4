"""Policies and a webhook that all sites share. A namespace chooses among them by its labels."""

import contextlib

from tests.sandbox import ApiError, wait_for
from tests.sandbox.cluster import IMAGE
from tests.sandbox.webhooks import Denied, webhook

WEBHOOK = "webhook"
NEIGHBOURS = "neighbours"
"""A namespace that is subject to none of them."""
_POLICIES = {
    "probes": (
        "pods",
        "object.spec.containers.all(c, has(c.livenessProbe) && has(c.readinessProbe))",
    ),
    "limits": (
        "pods",
        "object.spec.containers.all(c, has(c.resources.limits) && 'memory' in c.resources.limits"
        " && c.resources.limits.memory != '0')",
    ),
    "labels": (
        "pods",
        "has(object.metadata.labels) && 'app.kubernetes.io/name' in object.metadata.labels",
    ),
    # The sandbox's controllers have the administrator's token.
    "creators": ("pods", "!request.userInfo.username.startsWith('system:serviceaccount:')"),
    "no-jobs": ("jobs", "false"),
}


@contextlib.contextmanager
def installed(cluster):
    """Give a dict of the functions that the webhook calls with a new pod, by namespace."""
    functions = {}

    def admit(pod, _username):
        for function in functions.get(pod["metadata"]["namespace"], ()):
            function(pod)

    for name, (resource, expression) in _POLICIES.items():
        _add_policy(cluster, name, resource, expression)
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {WEBHOOK: "on"}}})
    with webhook(cluster, admit):
        path = "/webhooks/0/namespaceSelector"
        widening = [{"op": "replace", "path": path, "value": {"matchLabels": {WEBHOOK: "on"}}}]
        cluster.patch("MutatingWebhookConfiguration", "pods", widening, how="json")
        functions[cluster.add_namespace("webhook-probe", {WEBHOOK: "on"})] = [_refuse]
        cluster.add_namespace(NEIGHBOURS)
        cluster.add_namespace("policy-probe", {"probes": "on"})
        wait_for(lambda: _is_refused(cluster, "webhook-probe"), "the webhook")
        wait_for(lambda: _is_refused(cluster, "policy-probe"), "the policies")
        yield functions


def _add_policy(cluster, name, resource, expression):
    rule = {"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE"]}
    constraints = {
        "resourceRules": [{**rule, "resources": [resource]}],
        "namespaceSelector": {"matchLabels": {name: "on"}},
    }
    policy = {"matchConstraints": constraints, "validations": [{"expression": expression}]}
    binding = {"policyName": name, "validationActions": ["Deny"]}
    for kind, spec in (("Policy", policy), ("PolicyBinding", binding)):
        kind = f"ValidatingAdmission{kind}"
        cluster.create({"kind": kind, "metadata": {"name": name}, "spec": spec})


def _refuse(_pod):
    raise Denied("in force")


def _is_refused(cluster, namespace):
    spec = {"containers": [{"name": "main", "image": IMAGE}]}
    pod = {"kind": "Pod", "metadata": {"name": "probe"}, "spec": spec}
    try:
        cluster.create(pod, namespace, dryRun="All")
    except ApiError as error:
        return "denied" in error.message
    return False
