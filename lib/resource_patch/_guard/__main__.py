"""The guard's program: it watches one change from a pod of its own."""

from __future__ import annotations

import contextlib
import json
import logging
import math
import re
import sys
import time
from typing import TYPE_CHECKING

from .._kube import kinds, objects
from .._kube.objects import Json
from .._spec.parse_time import parse_time
from .._wait import wait
from .blame import NewPods, job_deadline
from .connection import Connection, Denied
from .diagnose import has_started
from .record import RecordedChange, RollbackCause, read_change
from .undo import Undo

if TYPE_CHECKING:
    from .._kube import types as k8s

logger = logging.getLogger(__name__)

WRITE_WAIT = 120
"""Seconds that the guard waits for the hook that created it to write the change."""
_NO_POD_SLOT = r"Too many pods|exceeded quota: .* requested: \S*pods="


class Guard:
    """The watch over one change. It remembers nothing that it needs, so it may be restarted."""

    def __init__(self, inputs: Json) -> None:
        self._inputs = inputs
        self._api = Connection(inputs["credentials"], inputs["namespace"])
        self._started = time.monotonic()
        self._said = ""
        self._deadline = 0

    def run(self) -> None:
        """Watch until there is nothing left to do. The Job's deadline ends it otherwise."""
        logger.info("done: %s", wait(math.inf, self._try_to_advance, every=self._inputs["pause"]))

    def _try_to_advance(self) -> str:
        try:
            return self._advance()
        except Exception as error:  # Whatever it was, the unit may depend on the next try.
            self._say(f"will try again after {type(error).__name__}: {error}")
            return ""

    def _advance(self) -> str:
        """Take the next step; say why the guard can end, if it can."""
        inputs = self._inputs
        try:
            statefulset: k8s.StatefulSet = self._api.get(kinds.STATEFULSET, inputs["name"])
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
        pods: list[k8s.Pod] = self._api.get(kinds.POD, labelSelector=selector)["items"]
        undo, now = Undo(change, statefulset), time.time()
        if change.failure:
            self._announce(undo, change.failure)
            return self._replace_stuck_pods(change, statefulset, pods)
        new_pods = NewPods(change, statefulset, pods, now)
        if change.has_rolled_out(statefulset) or new_pods.have_started():
            return "every new pod has started"
        if after is None:
            return "rollback has been switched off"

        for problem in new_pods.problems(self._events, lambda: self._why_refused(undo))[:1]:
            is_needed = problem.cause.time < math.inf and not any(map(has_started, pods))
            if problem.cause.time <= now:
                cause = problem.cause._replace(time=now)
                self._api.apply(kinds.STATEFULSET, undo.body(cause), force=undo.force)
                self._announce(undo, cause)
            elif re.search(_NO_POD_SLOT, problem.cause.detail) and not is_needed:
                return "a new pod may need this pod's slot"
            else:
                self._say(problem.describe())
        if after > inputs["after"]:
            self._move_deadline(after)
        return ""

    def _seconds_allowed(
        self, change: RecordedChange, statefulset: k8s.StatefulSet
    ) -> float | None:
        """An annotation overrules the record, in which hooks keep what the config says."""
        annotations = statefulset["metadata"].get("annotations", {})
        policy, typed = (annotations.get(name, "") for name in self._inputs["annotations"])
        if "".join(filter(str.isalnum, policy.lower())) == "off":
            return None
        with contextlib.suppress(ValueError):
            if (seconds := parse_time(typed)) != 0:
                return seconds
        return change.after

    def _events(self, name: str) -> list[Json]:
        return self._api.get(kinds.EVENT, fieldSelector=f"involvedObject.name={name}")["items"]

    def _why_refused(self, undo: Undo) -> str:
        return undo.why_refused(
            self._api.refusal_of,
            lambda body: self._api.apply(kinds.STATEFULSET, body, force=undo.force, dryRun="All"),
        )

    def _announce(self, undo: Undo, cause: RollbackCause) -> None:
        event = undo.event(cause, time.time())
        self._say(event["message"])
        try:
            self._api.apply(kinds.EVENT, event)
        except Exception as error:  # No rollback may wait for its Event.
            logger.warning("could not record the Event: %r", str(error))

    def _move_deadline(self, after: float) -> None:
        """Keep the Job from ending before a time that has been lengthened."""
        deadline = job_deadline(after, self._inputs["units"])
        if deadline > self._deadline:
            job = {
                "apiVersion": "batch/v1",
                "kind": "Job",
                "metadata": {"name": self._inputs["job"]},
                "spec": {"activeDeadlineSeconds": deadline},
            }
            # As the manager that created the Job, it would remove all that it leaves out.
            manager = f"{objects.FIELD_MANAGER}-guard"
            self._api.apply(kinds.JOB, job, force=True, fieldManager=manager)
            self._deadline = deadline

    def _replace_stuck_pods(
        self, change: RecordedChange, statefulset: k8s.StatefulSet, pods: list[k8s.Pod]
    ) -> str:
        """The controller may wait for good on a pod that does not start."""
        revision = objects.newest_revision(statefulset)
        if revision is None:  # It would create the same pod again.
            return ""
        for pod in pods:
            is_stale = objects.name_of(pod) in change.pods and objects.revision_of(pod) != revision
            if is_stale and not (objects.is_terminating(pod) or has_started(pod)):
                body = {"preconditions": {"uid": pod["metadata"]["uid"]}}
                self._api.send("DELETE", kinds.POD, objects.name_of(pod), body)
        return "the change has been taken back"

    def _say(self, text: str) -> None:
        if text != self._said:
            logger.info("%r", text)
        self._said = text


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    Guard(json.loads(sys.argv[1])).run()
