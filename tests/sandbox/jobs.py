"""Runs a Job's real program, as a process of this machine. The kubelet stand-in runs none."""

import contextlib
import dataclasses
import http.client
import os
import pathlib
import re
import shutil
import sys
import tempfile
import threading

from .client import ignoring
from .processes import Child

_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


@dataclasses.dataclass
class Container:
    pod: dict
    folder: pathlib.Path
    """Stands for the mounted service account, and holds the log."""
    child: Child | None = None
    starts: int = 0
    peak_rss: int = 0
    has_succeeded: bool = False

    @property
    def log(self):
        return (self.folder / "log").read_text()


class JobRunner:
    """While this context manager is open, every running pod of a Job has a process.

    Only `python3` is there to run. One that fails or is killed starts again, as under `OnFailure`.
    Any other container is taken for a sidecar, which never ends.
    """

    def __init__(self, cluster, *, proxy=None, python=sys.executable):
        self.containers = {}
        """By their pod's UID; those that have ended stay."""
        self._cluster = cluster
        self._port = (proxy or cluster.plane).port
        self._python = python
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._errors = []
        self._pods = {}
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self):
        self._cluster.guards.are_silent = True
        threading.Thread(target=self._watch, daemon=True).start()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self.kill()
        self._cluster.guards.are_silent = False
        if self._errors:
            raise self._errors[0]

    @property
    def log(self):
        return "".join(container.log for container in list(self.containers.values()))

    def kill(self):
        """Kill every process."""
        with self._lock:
            for container in self.containers.values():
                if container.child:
                    container.child.stop()

    def _watch(self):
        running = {"labelSelector": "job-name", "fieldSelector": "status.phase=Running"}
        while not self._stopped.is_set():
            self._pods = {}
            with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
                for kind, pod in self._cluster.watch("Pod", "*", resourceVersion="0", **running):
                    if self._stopped.is_set() or kind == "ERROR":
                        break
                    self._pods = {**self._pods, pod["metadata"]["uid"]: pod}
                    if kind == "DELETED":
                        self._pods = {u: p for u, p in self._pods.items() if p is not pod}
            self._stopped.wait(0.2)

    def _work(self):
        while not self._stopped.wait(0.1):
            try:
                with self._lock:
                    self._sync(self._pods)
            except Exception as error:
                self._errors.append(error)

    def _sync(self, pods):
        for uid, container in self.containers.items():
            if uid not in pods and container.child:
                container.child.stop()
        for uid, pod in pods.items():
            with ignoring(404, 409):
                if uid not in self.containers:
                    self.containers[uid] = Container(pod, self._mount(pod))
                self._look_after(self.containers[uid])

    def _look_after(self, container):
        child = container.child
        if child and child.exit_code is None:
            with contextlib.suppress(OSError, TypeError):
                status = pathlib.Path(f"/proc/{child.pid}/status").read_text()
                container.peak_rss = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
            return
        if child:
            child.stop()
        if container.has_succeeded:
            return
        if child and child.exit_code == 0:
            if len(container.pod["spec"]["containers"]) > 1:
                return
            name, namespace = (container.pod["metadata"][key] for key in ("name", "namespace"))
            status = {"status": {"phase": "Succeeded"}}
            self._cluster.patch("Pod", name, status, namespace, how="merge", subresource="status")
            container.has_succeeded = True
        else:
            self._start(container)

    def _mount(self, pod):
        metadata, spec = pod["metadata"], pod["spec"]
        assert spec["automountServiceAccountToken"], "Juju's service accounts mount no token"
        account = spec["serviceAccountName"]
        token = self._cluster.token(account, metadata["namespace"], pod=metadata["name"])
        folder = pathlib.Path(tempfile.mkdtemp(dir=self._cluster.folder, prefix="job-"))
        (folder / "token").write_text(token)
        (folder / "log").touch()
        shutil.copy(self._cluster.plane.tls.authority, folder / "ca.crt")
        return folder

    def _start(self, container):
        (spec,) = (each for each in container.pod["spec"]["containers"] if "command" in each)
        program, *words = (word.replace("$$", "$") for word in (*spec["command"], *spec["args"]))
        assert program == "python3", program
        words = [word.replace(_MOUNT, str(container.folder)) for word in words]
        environment = {
            "PATH": os.defpath,
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self._port),
        }
        # Without `site`, the program can import only the standard library.
        command = [self._python, "-S", *words]
        container.child = Child(command, container.folder / "log", env=environment)
        container.starts += 1
