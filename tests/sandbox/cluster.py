"""The sandbox's cluster, and the objects that tests put in it."""

import contextlib
import functools
import itertools
import pathlib
import shutil
import subprocess
import tempfile
import time

from . import binaries
from .client import ApiError, Client, ignoring
from .control_plane import START_TIMEOUT, ControlPlane
from .guards import Guards
from .kubelet import UNMANAGED_LABEL, Kubelet
from .waiting import wait_for

IMAGE = "registry.invalid/tenant:1"


class Cluster(Client):
    """A control plane and a kubelet stand-in; also the administrator's `Client`.

    Use it as a context manager. With `controllers=False` only etcd and the API server run.
    """

    def __init__(self, version=None, *, controllers=True):
        self.version = version or binaries.kubernetes_version()
        self._with_controllers = controllers
        self._numbers = itertools.count(1)
        self._until_reset = contextlib.ExitStack()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = pathlib.Path(tempfile.mkdtemp(prefix="resource-patch-sandbox-"))
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self.plane = plane = ControlPlane(self.version, self.folder)
            stack.callback(plane.stop)
            plane.start()
            super().__init__(plane.port, plane.tls.authority, plane.tokens["sandbox"])
            stack.callback(self.close)
            self.kubelet = Kubelet(self, reports_resources=plane.minor >= 33)
            self.guards = Guards(self)
            if self._with_controllers:
                plane.start_controllers()
                self.kubelet.start()
                stack.callback(self.kubelet.stop)
                self.guards.start()
                stack.callback(self.guards.stop)
                self._wait_for_controllers()
            stack.callback(self._until_reset.close)
            self.reset()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def reset(self):
        """Remove every object that a test made, nodes too, and move to a new namespace."""
        self.plane.check()
        self._until_reset.close()
        while self.plane.wipe():
            time.sleep(0.03)  # A controller may still be acting on what has gone.
        self.kubelet.reset()
        self.guards.are_silent = False
        self.namespace = self.add_namespace(f"model-{next(self._numbers)}")

    def at_reset(self, function, *arguments, **options):
        """Call a function at the next reset, or at the end."""
        self._until_reset.callback(function, *arguments, **options)

    # Ways in

    def token(self, service_account=None, namespace=None, *, pod=None):
        """A token of a service account, or else of the administrator `operator`."""
        if service_account is None:
            return self.plane.tokens["operator"]
        spec = {"expirationSeconds": 86400}
        if pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod}
        path = self.path("ServiceAccount", service_account, namespace, "token")
        return self.request("POST", path, {"spec": spec})["status"]["token"]

    def client(self, service_account, namespace=None):
        """A `Client` with no more than a service account's permissions."""
        token = self.token(service_account, namespace)
        return Client(self.plane.port, self.plane.tls.authority, token, namespace or self.namespace)

    def kubeconfig(self, service_account=None, namespace=None, *, port=None):
        """The path of a new kubeconfig file. `port` can be a fault proxy's."""
        token = self.token(service_account, namespace)
        return self.plane.kubeconfig(token, namespace or self.namespace, port)

    def api(self, service_account=None, namespace=None, *, port=None):
        """The library's own client."""
        from resource_patch._kube import client

        server = f"https://127.0.0.1:{port or self.plane.port}"
        transport = self.transport(service_account, namespace)
        return client.Api(transport, server, namespace or self.namespace)

    def transport(self, service_account=None, namespace=None):
        """The library's own transport, which several clients and threads can share."""
        from resource_patch._kube import transport

        authority = {"certificate-authority": str(self.plane.tls.authority)}
        cluster = {"server": f"https://127.0.0.1:{self.plane.port}", **authority}
        return transport.Transport(cluster, {"token": self.token(service_account, namespace)})

    def kubectl_command(self):
        return [
            str(binaries.kubectl(self.version)),
            f"--kubeconfig={self.kubeconfig()}",
            f"--cache-dir={self.folder / 'kubectl'}",
        ]

    def kubectl(self, *arguments, input=None):
        command = [*self.kubectl_command(), *arguments]
        return subprocess.run(
            command, input=input, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    @contextlib.contextmanager
    def recording(self):
        """Give a list that afterwards holds the block's requests by `api()`, kubectl and hooks."""
        requests = []
        mark = self.plane.audit.mark()
        try:
            yield requests
        finally:
            requests += self.plane.audit.since(mark)

    # Objects

    def create(self, body, namespace=None, **params):
        created = super().create(body, namespace, **params)
        if body["kind"] == "PriorityClass" and "dryRun" not in params:
            wait_for(lambda: self._admission_knows(created), "admission to see a PriorityClass")
        return created

    def add_namespace(self, name, labels=None):
        with ignoring(409):
            self.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        with ignoring(409):
            self.create({"kind": "ServiceAccount", "metadata": {"name": "default"}}, name)
        return name

    def add_node(
        self, name=None, *, cpu="4", memory="8Gi", pods=110, resources=None, labels=None, **spec
    ):
        """Add a Ready node. `resources` are further allocatable amounts; `spec` takes `taints`."""
        name = name or f"node-{next(self._numbers)}"
        amounts = {"cpu": cpu, "memory": memory, "pods": pods, "ephemeral-storage": "100Gi"}
        amounts = {key: str(value) for key, value in {**amounts, **(resources or {})}.items()}
        labels = {
            "kubernetes.io/hostname": name,
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/os": "linux",
            **(labels or {}),
        }
        status = {
            "capacity": amounts,
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": self._release},
        }
        metadata = {"name": name, "labels": labels}
        return self.create({"kind": "Node", "metadata": metadata, "spec": spec, "status": status})

    @functools.cached_property
    def _release(self):
        return self.request("GET", "/version")["gitVersion"]

    def set_allocatable(self, node, amounts):
        status = {"capacity": amounts, "allocatable": amounts}
        return self.patch("Node", node, {"status": status}, subresource="status")

    def add_tenant(
        self,
        name=None,
        *,
        node=None,
        requests=None,
        limits=None,
        labels=None,
        namespace=None,
        container=None,
        managed=True,
        **spec,
    ):
        """Add somebody else's pod, bound to `node` or left to the scheduler.

        `container` and `spec` are further fields. Unless `managed`, the kubelet leaves it alone.
        """
        resources = {"requests": requests, "limits": limits}
        main = {"name": "main", "image": IMAGE, "resources": resources, **(container or {})}
        metadata = {
            "name": name or f"tenant-{next(self._numbers)}",
            "labels": {**(labels or {}), **({} if managed else {UNMANAGED_LABEL: "true"})},
        }
        spec = {"nodeName": node, "containers": [main], **spec}
        return self.create({"kind": "Pod", "metadata": metadata, "spec": spec}, namespace)

    def add_volume(self, name=None, *, node=None, claim=None, namespace=None, labels=None, **spec):
        """Add a PersistentVolume, local to `node` and reserved for `claim` if those are given."""
        name = name or f"volume-{next(self._numbers)}"
        defaults = {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "standard",
            "hostPath": {"path": f"/volumes/{name}"},
        }
        if node:
            here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
            terms = [{"matchExpressions": [here]}]
            defaults["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
        if claim:
            defaults["claimRef"] = {"name": claim, "namespace": namespace or self.namespace}
        metadata = {"name": name, "labels": labels}
        return self.create(
            {"kind": "PersistentVolume", "metadata": metadata, "spec": {**defaults, **spec}}
        )

    def add_quota(self, name, hard, namespace=None, **spec):
        """Add a ResourceQuota, and wait until the controller has counted its use."""
        body = {"kind": "ResourceQuota", "metadata": {"name": name}, "spec": {"hard": hard, **spec}}
        self.create(body, namespace)

        def counted():
            quota = self.get("ResourceQuota", name, namespace)
            return set(quota["status"].get("used", ())) >= set(hard) and quota

        return self._cached(wait_for(counted, f"ResourceQuota {name} to be counted"))

    def add_limit_range(self, name, *limits, namespace=None):
        """Add a LimitRange; each entry's `type` defaults to Container."""
        spec = {"limits": [{"type": "Container", **limit} for limit in limits]}
        body = {"kind": "LimitRange", "metadata": {"name": name}, "spec": spec}
        return self._cached(self.create(body, namespace))

    def _cached(self, stored):
        """Return an object once it is in the API server's watch cache, which feeds admission."""
        metadata = stored["metadata"]
        version = metadata["resourceVersion"]
        self.get(stored["kind"], metadata["name"], metadata["namespace"], resourceVersion=version)
        return stored

    def _admission_knows(self, priority_class):
        """Admission reads a cache. A wrong priority has the pod refused before any webhook."""
        spec = {
            "containers": [{"name": "main", "image": IMAGE}],
            "priorityClassName": priority_class["metadata"]["name"],
            "priority": priority_class["value"] + 1,
        }
        try:
            self.create({"kind": "Pod", "metadata": {"name": "probe"}, "spec": spec}, dryRun="All")
        except ApiError as error:
            return f"computed {priority_class['value']} from" in str(error)
        return False

    def _wait_for_controllers(self):
        """See one pod go through the StatefulSet controller, the scheduler and the kubelet."""
        self.namespace = self.add_namespace("probe")
        self.add_node()
        template = {
            "metadata": {"labels": {"app": "probe"}},
            "spec": {"containers": [{"name": "main", "image": IMAGE}]},
        }
        spec = {"selector": {"matchLabels": {"app": "probe"}}, "template": template}
        self.create({"kind": "StatefulSet", "metadata": {"name": "probe"}, "spec": spec})

        def has_run():
            self.plane.check()
            return self.get("StatefulSet", "probe")["status"].get("readyReplicas")

        wait_for(has_run, "the controllers", START_TIMEOUT)
