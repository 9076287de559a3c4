"""A stand-in for the first step of every guard: it answers a hook's request, and does no more.

`JobRunner` runs the real program instead.
"""

import contextlib
import http.client
import threading

from resource_patch._guard import undo
from resource_patch._guard.record import read_guard_request
from resource_patch._kube.objects import FIELD_MANAGER

from .client import ApiError

_FAULTS = (OSError, http.client.HTTPException, ApiError, ValueError)


class Guards:
    """Arms each guard whose pod the kubelet stand-in reports as Running."""

    def __init__(self, cluster):
        self.are_silent = False
        """Set it to leave requests unanswered, until the next reset."""
        self._cluster = cluster
        self._asking = {}
        self._stopped = threading.Event()

    def start(self):
        for job in (self._watch, self._work):
            threading.Thread(target=job, daemon=True).start()

    def stop(self):
        self._stopped.set()

    def _watch(self):
        while not self._stopped.is_set():
            with contextlib.suppress(*_FAULTS):
                for kind, statefulset in self._cluster.watch("StatefulSet", "*"):
                    if kind == "ERROR":
                        break
                    uid, request = statefulset["metadata"]["uid"], read_guard_request(statefulset)
                    self._asking.pop(uid, None)
                    if request and not request.armed and kind != "DELETED":
                        self._asking[uid] = statefulset, request
            self._stopped.wait(0.2)

    def _work(self):
        while not self._stopped.wait(0.03):
            for statefulset, request in () if self.are_silent else list(self._asking.values()):
                namespace = statefulset["metadata"]["namespace"]
                if self._cluster.kubelet.runs_job(request.job, namespace):
                    body, force = undo.answer(request._replace(armed=True), statefulset)
                    with contextlib.suppress(*_FAULTS):
                        self._cluster.apply(body, FIELD_MANAGER, namespace, force=force)
