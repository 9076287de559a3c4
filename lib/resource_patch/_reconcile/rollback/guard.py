"""The guard: it watches one change from a pod of its own, when no charm may be running.

This is the end of the guard's program: see `job.program`.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import logging
import math
import os
import pathlib
import re
import ssl
import sys
import time
import urllib.parse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..._spec.parse_time import parse_time
from .record import Change, has_rolled_out, read_change
from .rule import has_started, job_deadline, newest
from .undo import MANAGER, Rollback

if TYPE_CHECKING:
    from ..._kube import types as k8s
    from ..._kube.objects import Json

logger = logging.getLogger(__name__)

WRITE_WAIT = 120
"""Seconds that the guard waits for the hook that created it to write the change."""
_NO_POD_SLOT = re.compile(r"Too many pods|exceeded quota: .* requested: \S*pods=")


class Denied(Exception):
    """The API server answered with a code from 400 to 499."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Refused(Denied):
    """Validation or admission said no to the object itself."""


class Connection:
    """Requests as the pod's service account, straight to the API server."""

    def __init__(self, credentials: str) -> None:
        self._folder = pathlib.Path(credentials)
        tls = ssl.create_default_context(cafile=self._folder / "ca.crt")
        # Like Go, accept a CA that has no key usage or is no root. Chain and name are checked.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        host, port = (os.environ[f"KUBERNETES_SERVICE_{part}"] for part in ("HOST", "PORT"))
        self._https = http.client.HTTPSConnection(host, int(port), context=tls, timeout=35)

    def get(self, path: str, params: Mapping[str, str] = {}) -> Any:
        """Read one object or one list."""
        return self.send("GET", path, params)

    def apply(self, path: str, body: Json, *, force: bool = False, dry_run: bool = False) -> Any:
        """Make a server-side apply as our field manager."""
        params = {"fieldManager": MANAGER, "force": str(force).lower()}
        return self.send("PATCH", path, {**params, "dryRun": "All"} if dry_run else params, body)

    def dry_run_create(self, path: str, body: Json) -> Any:
        """Return the object as admission would store it."""
        return self.send("POST", path, {"dryRun": "All"}, body)

    def send(
        self, method: str, path: str, params: Mapping[str, str], body: Json | None = None
    ) -> Any:
        """Make one attempt."""
        headers = {
            # The kubelet rotates the token.
            "Authorization": f"Bearer {(self._folder / 'token').read_text().strip()}",
            "Content-Type": f"application/{'apply-patch+yaml' if method == 'PATCH' else 'json'}",
        }
        content = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        try:
            target = f"{path}?{urllib.parse.urlencode(params)}"
            self._https.request(method, target, content, headers)
            response = self._https.getresponse()
            reply = json.loads(response.read())
        except Exception:
            self._https.close()
            raise
        code, message = response.status, str(reply.get("message"))
        if code in (400, 422) or (code == 403 and " cannot create resource " not in message):
            raise Refused(code, message)
        if code >= 300:
            raise Denied(code, message) if code < 500 else OSError(message)
        return reply


class Guard:
    """The watch over one change. It remembers nothing that it needs, so it may be restarted."""

    def __init__(self, inputs: Json) -> None:
        self._inputs = inputs
        self._api = Connection(inputs["credentials"])
        self._pods_path = f"/api/v1/namespaces/{inputs['namespace']}/pods"
        self._started = time.monotonic()
        self._said = ""
        self._deadline = 0

    def run(self) -> None:
        """Watch until there is nothing left to do. The Job's deadline ends it otherwise."""
        while True:
            try:
                if why := self._look():
                    logger.info("done: %s", why)
                    return
            except Exception as error:  # Whatever it was, the unit may depend on the next try.
                self._say(f"will try again after {type(error).__name__}: {error}")
            time.sleep(self._inputs["pause"])

    def _look(self) -> str:
        """Take the next step; say why the guard can end, if it can."""
        inputs = self._inputs
        path = f"/apis/apps/v1/namespaces/{inputs['namespace']}/statefulsets/{inputs['name']}"
        try:
            statefulset: k8s.StatefulSet = self._api.get(path)
        except Denied as error:
            if error.code == 404 and inputs["name"] in str(error):
                return "the application is gone"
            raise
        change = read_change(statefulset)
        if change is None or change.id != inputs["change"]:
            if statefulset["metadata"].get("generation") != inputs["generation"]:
                return "the change has been replaced"
            is_late = time.monotonic() - self._started > WRITE_WAIT
            return "the change was never made" if is_late else ""

        after = self._seconds_allowed(change, statefulset)
        change = change._replace(after=after or change.after)
        labels = statefulset["spec"]["selector"].get("matchLabels", {})
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        pods: list[k8s.Pod] = self._api.get(self._pods_path, {"labelSelector": selector})["items"]
        rollback = Rollback(self._api, Refused, change, statefulset, pods)
        if change.failure:
            rollback.announce(change.failure)
            return self._replace_stuck_pods(change, statefulset, pods)
        if has_rolled_out(change, statefulset) or rollback.new_pods.have_started():
            return "every new pod has started"
        if after is None:
            return "rollback has been switched off"

        now = time.time()
        if problem := rollback.first_problem(now):
            failure = problem.failure
            is_needed = failure.time < math.inf and not any(map(has_started, pods))
            if failure.time <= now:
                rollback.take_back(failure._replace(time=now))
            elif _NO_POD_SLOT.search(failure.detail) and not is_needed:
                return "a new pod may need this pod's slot"
            else:
                why = problem.why_wait or "it may yet come up"
                self._say(f"leaving pod {failure.pod} for now, as {why}: {failure.detail}")
        if after > inputs["after"]:
            self._move_deadline(after)
        return ""

    def _seconds_allowed(self, change: Change, statefulset: k8s.StatefulSet) -> float | None:
        """An annotation overrules the record, in which hooks keep what the config says."""
        annotations = statefulset["metadata"].get("annotations", {})
        policy, typed = (annotations.get(name, "") for name in self._inputs["annotations"])
        if "".join(filter(str.isalnum, policy.lower())) == "off":
            return None
        with contextlib.suppress(ValueError):
            if (seconds := parse_time(typed)) != 0:
                return seconds
        return change.after

    def _move_deadline(self, after: float) -> None:
        """Keep the Job from ending before a time that has been lengthened."""
        name, namespace = self._inputs["job"], self._inputs["namespace"]
        deadline = job_deadline(after, self._inputs["units"])
        if deadline > self._deadline:
            job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}
            # As the manager that created the Job, it would remove all that it leaves out.
            self._api.send(
                "PATCH",
                f"/apis/batch/v1/namespaces/{namespace}/jobs/{name}",
                {"fieldManager": f"{MANAGER}-guard", "force": "true"},
                {**job, "spec": {"activeDeadlineSeconds": deadline}},
            )
            self._deadline = deadline

    def _replace_stuck_pods(
        self, change: Change, statefulset: k8s.StatefulSet, pods: list[k8s.Pod]
    ) -> str:
        """The controller may wait for good on a pod that does not start."""
        revision = newest(statefulset)
        if revision is None:  # It would create the same pod again.
            return ""
        for pod in pods:
            metadata = pod["metadata"]
            is_stale = metadata.get("labels", {}).get("controller-revision-hash") != revision
            is_leaving = "deletionTimestamp" in metadata
            if (
                metadata["name"] in change.pods
                and is_stale
                and not (is_leaving or has_started(pod))
            ):
                body = {"preconditions": {"uid": metadata["uid"]}}
                self._api.send("DELETE", f"{self._pods_path}/{metadata['name']}", {}, body)
        return "the change has been taken back"

    def _say(self, text: str) -> None:
        if text != self._said:
            logger.info("%r", text)
        self._said = text


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    Guard(json.loads(sys.argv[1])).run()
