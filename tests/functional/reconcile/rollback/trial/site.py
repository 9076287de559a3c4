"""One case: an application with a namespace and a node of its own, and hooks in this process."""

import random
import threading
import time

from resource_patch._guard.record import read_change
from resource_patch._kube.objects import Slot, is_ready, runs_hooks
from resource_patch._quantity import Quantity
from resource_patch._reconcile.hook import Hook, Trigger
from resource_patch._reconcile.loop import Application
from resource_patch._reconcile.reconciler import Reconciler
from resource_patch._spec.model import Desired, Override, Settings
from tests.sandbox import Juju, wait_for

AFTER = 2
"""The `rollback_after` of every case."""
NODE_MIB = 16384
_TURN = threading.Lock()


class Site:
    def __init__(self, cluster, seed):
        self.cluster, self.kubelet, self.name = cluster, cluster.kubelet, f"case-{seed}"
        self.random = draw = random.Random(seed)
        self.units = draw.choice([1, 1, 1, 2, 3])
        self.mib = draw.choice([256, 300, 512, 1000])
        self.is_ordered = draw.random() < 0.25
        self.desired = self.outcome = None
        self._has_run_hooks = set()

    def deploy(self):
        def customize(statefulset):
            statefulset["spec"]["template"]["spec"]["nodeSelector"]["case"] = self.name
            if self.is_ordered:
                statefulset["spec"]["podManagementPolicy"] = "OrderedReady"

        labels = {"case": self.name, "disk": "fast"}
        self.cluster.add_node(self.name, cpu="16", memory=f"{NODE_MIB}Mi", labels=labels)
        self.app = Juju(self.cluster, self.name).deploy(units=0, customize=customize, settle=False)
        self._api = self.app.api()
        # The pods start at their old size, which saves a rollout.
        resources = {"requests": {"cpu": "100m", "memory": "64Mi"}}
        resources["limits"] = {"memory": str(Quantity(f"{self.mib}Mi"))}
        template = {"spec": {"containers": [{"name": "workload", "resources": resources}]}}
        sized = {
            "kind": "StatefulSet",
            "metadata": {"name": "demo"},
            "spec": {"template": template},
        }
        self.cluster.apply(sized, "ResourcePatcher", self.name)
        self.app.set_replicas(self.units)
        self.wait_for(self.is_up)
        self.old = self.app.statefulset()["spec"]["template"]

    def ask(self, *, mode="recreate", override=None, **changes):
        """Change the config. `changes` are such as `limits_memory="1Gi"`."""
        values = {"requests_memory": "64Mi", "limits_memory": f"{self.mib}Mi", **changes}
        values = {"requests_cpu": "100m", **values}
        self.desired = Desired(
            containers=("workload",),
            amounts={
                Slot("workload", *key.replace("_s", "-s").split("_")): Quantity(value)
                for key, value in values.items()
            },
            overrides=(Override("pod_overrides", None, override),) if override else (),
            settings=Settings(mode=mode, rollback_after=AFTER),
        )
        with _TURN:  # Applications take turns anyway, and waiting here costs no requests.
            while not read_change(self.app.statefulset()):
                outcome = self.run_hook(Trigger.CONFIG)
                assert outcome.state != "blocked" or self.failure(), outcome.message

    def run_hook(self, trigger):
        """Run a hook in a pod whose charm is running, if there is one. A new pod goes first."""
        pods = [pod for pod in self.app.pods().values() if runs_hooks(pod)]
        if pods := [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]:
            pod = min(pods, key=is_ready)
            name = pod["metadata"]["name"]
            reconciler = Reconciler(Application(self._api, self.app.name), name, {})
            self.outcome = reconciler.reconcile(Hook(name, trigger, self.desired))
            if self._has_run_hooks and not is_ready(pod):
                self._has_run_hooks.add(pod["metadata"]["uid"])
                self.kubelet.wake()
        return self.outcome

    def start_with_hooks(self):
        """As under Juju, let a pod become Ready only once it has run a hook."""
        self._has_run_hooks.update(self.app.uids())
        self.kubelet.hold(
            "readiness",
            lambda pod: self.is_unit(pod) and pod["metadata"]["uid"] not in self._has_run_hooks,
        )

    def wait_for(self, condition, *, hooks=False):
        def check():
            time.sleep(0.75)  # Many cases share the control plane.
            if hooks:
                self.run_hook(Trigger.UPDATE_STATUS)
            return condition()

        return wait_for(check, lambda: f"{condition.__qualname__} in {self.name}", timeout=300)

    def is_up(self):
        statefulset = self.app.statefulset()
        status = statefulset["status"]
        counts = status.get("readyReplicas"), status.get("updatedReplicas")
        is_seen = status.get("observedGeneration") == statefulset["metadata"]["generation"]
        return is_seen and counts == (self.units, self.units)

    def failure(self):
        change = read_change(self.app.statefulset())
        return change and change.failure

    def has_no_job(self):
        return not self.cluster.list("Job", self.name)

    def is_unit(self, pod):
        return pod["metadata"]["namespace"] == self.name and not self.is_guard(pod)

    def is_guard(self, pod):
        metadata = pod["metadata"]
        return metadata["namespace"] == self.name and "job-name" in metadata.get("labels", {})

    def requests(self, amount):
        """Return a test for the pods that request this much memory."""

        def matches(pod):
            requests = pod["spec"]["containers"][-1]["resources"].get("requests", {})
            return self.is_unit(pod) and Quantity(requests.get("memory", "0")) == Quantity(amount)

        return matches

    def fill_node(self, resource="memory"):
        """Leave room for the pods at their old size, and for little more."""
        left = {"memory": f"{NODE_MIB - 128 * self.units - 50}Mi", "cpu": "15500m"}
        requests = {resource: left[resource]}
        self.cluster.add_tenant("late", node=self.name, requests=requests, namespace=self.name)

    def grow(self, **options):
        """Ask for much more memory than the pods have, and return the amount."""
        amount = f"{self.random.randrange(1500, 5000)}Mi"
        self.ask(requests_memory=amount, limits_memory=amount, **options)
        return amount

    def shrink(self, **options):
        self.ask(limits_memory=f"{self.random.randrange(70, 200)}Mi", **options)
