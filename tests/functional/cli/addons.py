"""Stand-ins for metrics-server and the VerticalPodAutoscaler: their APIs, with chosen content."""

from tests.sandbox import wait_for
from tests.sandbox.client import ignoring

METRICS = "metrics.k8s.io/v1beta1", "PodMetrics", "pods"
AUTOSCALERS = "autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers"


def report_use(app, unit=0, **containers):
    """Each container's `usage` is as metrics-server spells it: cpu in `n`, memory in `Ki`."""
    entries = [{"name": name, "usage": usage} for name, usage in containers.items()]
    _create(app, METRICS, f"{app.name}-{unit}", window="15s", containers=entries)


def add_autoscaler(app, name, target, *, mode=None, conditions=("RecommendationProvided",)):
    spec = {"targetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": app.name}}
    recommendations = [
        {"containerName": "charm", "target": {"cpu": "25m", "memory": "262144k"}},
        {"containerName": "workload", "target": target},
    ]
    status = {
        "conditions": [{"type": each, "status": "True"} for each in conditions],
        "recommendation": {"containerRecommendations": recommendations},
    }
    spec |= {"updatePolicy": {"updateMode": mode}} if mode else {}
    _create(app, AUTOSCALERS, name, spec=spec, status=status)


def _create(app, api, name, **fields):
    api_version, kind, plural = api
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }
    with ignoring(409):
        app.cluster.create(definition)
    body = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}

    def is_created():
        with ignoring(404):
            where = f"/apis/{api_version}/namespaces/{app.namespace}/{plural}"
            return app.cluster.request("POST", where, body)

    wait_for(is_created, f"the API {api_version}")
