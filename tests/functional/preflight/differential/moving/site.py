"""A case, built in the sandbox. Every object carries its label, so that cases can share one."""

import time

from resource_patch._kube.pod_totals import milli
from tests.sandbox import ApiError, rollout, waiting

from ...asking import HOSTNAME
from ...test_no_gaps import DRIVER, claim_spec, limit_attachments

IMAGE = "registry.invalid/workload:1"
PATIENCE = 20
"""Seconds for which a rollout must stand still to count as stranded."""
WITH_WEBHOOK = {"sidecars": "injected"}
sidecars = {}
"""By namespace, the MiB of the sidecar that `inject` adds."""


def wait_for(condition, what=None):
    """Ask seldom: many cases wait at once, and each question costs the server."""
    return waiting.wait_for(lambda: condition() or time.sleep(0.5), what)


def inject(pod, _username):
    if size := sidecars.get(pod["metadata"].get("namespace")):
        pod["spec"]["containers"].append(_container("sidecar", size))


class Site:
    """Until `release`, no pod of the case finishes terminating, so that rollouts overlap."""

    def __init__(self, cluster, case):
        self.cluster, self.case, self.label = cluster, case, {"case": case.name}
        self._is_held = True

    def build(self):
        """Nodes come last, so that the pods start where the case says, not where they fit."""
        cluster, case = self.cluster, self.case
        cluster.kubelet.hold("deletion", self._holds)
        for namespace in case.namespaces:
            cluster.add_namespace(namespace, WITH_WEBHOOK if case.sidecar else None)
        for app in case.apps:
            self._add_statefulset(app)
        for app in case.apps:
            wait_for(lambda app=app: len(self.pods(app)) == len(app.homes), "the pods")
            for unit, home in enumerate(app.homes):
                name = f"{app.name}-{unit}"
                binding = {"metadata": {"name": name}, "target": {"name": home}}
                cluster.request(
                    "POST", cluster.path("Pod", name, app.namespace, "binding"), binding
                )
        for node, memory in case.memory.items():
            if case.leaving[node]:
                self._add_terminating(node)
            if case.attachments:
                limit_attachments(cluster, node, case.attachments[node])
            cluster.add_node(node, memory=f"{memory}Mi", labels=self.label)
        assert all(map(self.comes_to_rest, case.apps))
        if case.quota:
            cluster.add_quota("team", {"requests.memory": f"{case.quota}Mi"}, case.name)
        sidecars[case.name] = case.sidecar
        for app in case.apps:
            if app.is_terminating:
                cluster.delete("Pod", f"{app.name}-{len(app.homes) - 1}", app.namespace)
                wait_for(lambda app=app: self._updated(app) < len(app.homes), "the controller")
            if app.mode == "by hand":
                self._patch(app, len(app.homes), app.new)

    def release(self):
        self._is_held = False
        self.cluster.kubelet.wake()
        for app in self.case.apps:
            if app.mode == "by hand":
                self._patch(app, 0, app.new)

    def statefulset(self, app):
        return self.cluster.get("StatefulSet", app.name, app.namespace)

    def pods(self, app):
        pods = self.cluster.list("Pod", app.namespace, labelSelector=f"app={app.name}")
        return {int(pod["metadata"]["name"].rpartition("-")[2]): pod for pod in pods}

    def comes_to_rest(self, app, size=None, nudge=lambda: None):
        """Report whether every unit runs, with this request in force, before the rollout sticks."""
        last, since = None, time.monotonic()
        while True:
            pods = self.pods(app)
            state = rollout.state_of(self.cluster, self.statefulset(app), pods)
            if state is rollout.Rollout.DONE and all(_has(pod, size) for pod in pods.values()):
                return True
            if (seen := [pod["metadata"]["resourceVersion"] for pod in pods.values()]) != last:
                last, since = seen, time.monotonic()
            if time.monotonic() - since > PATIENCE * (6 if state is rollout.Rollout.MOVING else 1):
                return False
            time.sleep(1)
            nudge()

    def refuses(self, running, last):
        """Have the scheduler place these pods, and report whether the last is then turned away."""
        case = self.case
        self._remove_pods("app")
        sidecars[case.name] = 0  # The sizes include it.
        if case.quota:
            wait_for(lambda: self._quota_use() == 0, "the quota to be released")
        for pod in running:
            self._add_pod(pod)
        for pod in running:
            wait_for(lambda pod=pod: self._fate(pod) == "True", f"{pod} of case {case.seed}")
        if case.quota:
            wait_for(lambda: self._quota_use() == sum(pod.size for pod in running), "the quota")
        try:
            self._add_pod(last)
        except ApiError as error:
            return "exceeded quota" in error.message
        return wait_for(lambda: self._fate(last)) == "False"

    def remove(self):
        self._remove_pods("case")
        for node in self.case.memory:
            self.cluster.delete("Node", node)

    def _remove_pods(self, label):
        cluster, namespaces = self.cluster, self.case.namespaces
        for namespace in namespaces:
            cluster.request("DELETE", cluster.path("StatefulSet", None, namespace))
        for namespace in (*namespaces, "default"):
            selector = f"{label},case={self.case.name}"
            pods = cluster.path("Pod", None, namespace)
            cluster.request("DELETE", pods, gracePeriodSeconds=0, labelSelector=selector)

    def _holds(self, pod):
        return self._is_held and pod["metadata"].get("labels", {}).get("case") == self.case.name

    def _updated(self, app):
        return self.statefulset(app)["status"].get("updatedReplicas", 0)

    def _quota_use(self):
        used = self.cluster.get("ResourceQuota", "team", self.case.name)["status"]["used"]
        return milli(used["requests.memory"]) // 1000 // 2**20

    def _selector(self, node):
        return {**self.label, HOSTNAME: node} if node else self.label

    def _patch(self, app, partition, size):
        spec = {
            "updateStrategy": {"rollingUpdate": {"partition": partition}},
            "template": {"spec": {"containers": [_container("workload", size)]}},
        }
        self.cluster.patch("StatefulSet", app.name, {"spec": spec}, app.namespace)

    def _add_statefulset(self, app):
        labels = {"app": app.name, **self.label}
        pod = {
            "automountServiceAccountToken": False,
            "nodeSelector": self._selector(app.pin),
            "containers": [_container("charm", 0), _container("workload", app.old)],
        }
        spec = {
            "replicas": len(app.homes),
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        if app.has_volumes:
            claim = {"metadata": {"name": "data"}, "spec": claim_spec("standard")}
            spec["volumeClaimTemplates"] = [claim]
            for unit in range(len(app.homes)):
                self._add_volume(f"data-{app.name}-{unit}", app.namespace)
        metadata = {"name": app.name, "labels": labels}
        body = {"kind": "StatefulSet", "metadata": metadata, "spec": spec}
        # As though an earlier hook had set the amounts, so that they are the library's to change.
        if app.mode == "by hand":
            self.cluster.create(body, app.namespace)
            return
        own = {"spec": {"containers": [pod["containers"][1].copy()]}}
        del own["spec"]["containers"][0]["image"]
        pod["containers"][1] = {"name": "workload", "image": IMAGE}
        self.cluster.create(
            {**body, "spec": {**spec, "replicas": 0}}, app.namespace, fieldManager="juju"
        )
        ours = {"kind": "StatefulSet", "metadata": {"name": app.name}, "spec": {"template": own}}
        self.cluster.apply(ours, "ResourcePatcher", app.namespace)
        self.cluster.patch(
            "StatefulSet",
            app.name,
            {"spec": {"replicas": len(app.homes)}},
            app.namespace,
            manager="juju",
        )

    def _add_volume(self, claim, namespace):
        cluster, name = self.cluster, f"{namespace}-{claim}"
        csi = {"driver": DRIVER, "volumeHandle": name}
        cluster.add_volume(name, claim=claim, namespace=namespace, csi=csi, hostPath=None)
        spec = {**claim_spec("standard"), "volumeName": name}
        body = {"kind": "PersistentVolumeClaim", "metadata": {"name": claim}, "spec": spec}
        cluster.create(body, namespace)
        wait_for(lambda: cluster.get(body["kind"], claim, namespace)["status"]["phase"] == "Bound")

    def _add_terminating(self, node):
        requests = {"memory": f"{self.case.leaving[node]}Mi"}
        self.cluster.add_tenant(
            node,
            node=node,
            requests=requests,
            labels=self.label,
            namespace="default",
            managed=False,
        )
        self.cluster.delete("Pod", node, "default", gracePeriodSeconds=3600)

    def _add_pod(self, pod):
        app = self.case.app(pod.app)
        claim = {"claimName": f"data-{pod.app}-{pod.unit}"}
        self.cluster.add_tenant(
            f"again-{pod.app}-{pod.unit}",
            requests={"memory": f"{pod.size}Mi"},
            labels={"app": "again", **self.label},
            namespace=app.namespace,
            managed=False,
            nodeSelector=self._selector(pod.node),
            volumes=[{"name": "data", "persistentVolumeClaim": claim}] if app.has_volumes else [],
        )

    def _fate(self, pod):
        name, namespace = f"again-{pod.app}-{pod.unit}", self.case.app(pod.app).namespace
        conditions = self.cluster.get("Pod", name, namespace)["status"].get("conditions", ())
        return next((each["status"] for each in conditions if each["type"] == "PodScheduled"), None)


def _container(name, size):
    return {"name": name, "image": IMAGE, "resources": {"requests": {"memory": f"{size}Mi"}}}


def _has(pod, size):
    status = next(each for each in pod["status"]["containerStatuses"] if each["name"] == "workload")
    return size is None or milli(status["resources"]["requests"]["memory"]) == size * 2**20 * 1000
