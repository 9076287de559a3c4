"""Take a change back if the rule says so. It is safe for several to do this at once.

This is part of the guard's program: see `job.program`.
"""

from __future__ import annotations

import json
import logging
from typing import TYPE_CHECKING, cast

from ..events import Requests, record_event
from .record import CHANGES_ANNOTATION, KEY, Change, Failure
from .rule import NewPods, Problem

if TYPE_CHECKING:
    from ..._kube import types as k8s
    from ..._kube.objects import Json

logger = logging.getLogger(__name__)

STATE_ANNOTATION = "charm-resource-patch/state"
MANAGER = "ResourcePatcher"


class Rollback:
    """The rollback of one change, from one reading of the StatefulSet and its pods.

    `refusals` are the errors that `api` raises when admission says no.
    """

    def __init__(
        self,
        api: Requests,
        refusals: type[Exception],
        change: Change,
        statefulset: k8s.StatefulSet,
        pods: list[k8s.Pod],
    ) -> None:
        self.new_pods = NewPods(change, statefulset, pods)
        self._api = api
        self._refusals = refusals
        self._change = change
        self._statefulset = statefulset
        # That field has one owner as a whole. Any other that somebody has taken from us stays.
        self._force = "nodeSelector" in change.fields
        self._name = statefulset["metadata"]["name"]
        namespace = statefulset["metadata"]["namespace"]
        self._core = f"/api/v1/namespaces/{namespace}"
        self._path = f"/apis/apps/v1/namespaces/{namespace}/statefulsets/{self._name}"

    def first_problem(self, now: float) -> Problem | None:
        """Return the problem for which the change is due to be taken back first."""
        problems = self.new_pods.problems(now, self._events, self._ask_admission)
        return min(problems, key=lambda problem: problem.failure.time, default=None)

    def take_back(self, failure: Failure) -> None:
        """Restore our fields and record why, in one write that any newer one makes fail."""
        body = self._body(failure)
        body["metadata"]["resourceVersion"] = self._statefulset["metadata"]["resourceVersion"]
        self._api.apply(self._path, body, force=self._force)
        self.announce(failure)

    def announce(self, failure: Failure) -> None:
        """Log the rollback, and record its Event."""
        message = f"Rolled back {failure.what}, because of pod {failure.pod}: {failure.detail}"
        logger.warning("%r", message)
        key = f"rollback-{self._change.id}"
        record_event(self._api, self._statefulset, key, "ResourcesRolledBack", message, "Warning")

    def _events(self, name: str) -> list[Json]:
        selector = {"fieldSelector": f"involvedObject.name={name}"}
        return self._api.get(f"{self._core}/events", selector).get("items") or []

    def _ask_admission(self) -> str:
        template = self._statefulset["spec"]["template"]
        if self._refusal_of(template):
            restored = self._api.apply(
                self._path, self._body(None), force=self._force, dry_run=True
            )
            if not self._refusal_of(restored["spec"]["template"]):
                # Whatever refused every pod may have gone between the two questions.
                return self._refusal_of(template)
        return ""

    def _refusal_of(self, template: k8s.PodTemplate) -> str:
        """Ask the API server whether it would create a pod from this template."""
        claims = self._statefulset["spec"].get("volumeClaimTemplates", ())
        names = [claim["metadata"]["name"] for claim in claims]
        volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
        volumes += [v for v in template["spec"].get("volumes", ()) if v["name"] not in names]
        owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": self._name}
        metadata = {
            **template.get("metadata", {}),
            "generateName": f"{self._name}-",
            "ownerReferences": [{**owner, "uid": self._statefulset["metadata"]["uid"]}],
        }
        spec = {**template["spec"], "volumes": volumes}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        try:
            self._api.dry_run_create(f"{self._core}/pods", pod)
        except self._refusals as error:
            return str(error).partition(" is forbidden: ")[2] or str(error)
        return ""

    def _body(self, failure: Failure | None) -> Json:
        """Return an apply, which must hold all that we own: what it leaves out comes off."""
        statefulset, change = self._statefulset, self._change
        annotations = statefulset["metadata"].get("annotations", {})
        changes = json.loads(annotations[CHANGES_ANNOTATION])
        changes[KEY]["failure"] = failure and failure._asdict()
        state = json.loads(annotations.get(STATE_ANNOTATION, '{"version": 1}'))
        failed = statefulset["status"].get("updateRevision", "")
        state["outdated"] = sorted({*state.get("outdated", ()), failed})
        state["overrides"] = change.overrides
        state = {key: value for key, value in state.items() if value and key != "resize"}

        spec: Json = {}
        if template := self._previous_template():
            spec["template"] = template
        # Leaving out a partition that is ours alone would delete `rollingUpdate`.
        if self._partition_owners() == [(MANAGER, "Apply")]:
            spec["updateStrategy"] = {"rollingUpdate": {"partition": 0}}
        texts = {STATE_ANNOTATION: state, CHANGES_ANNOTATION: changes}
        metadata = {
            "name": self._name,
            "uid": statefulset["metadata"]["uid"],
            "annotations": {k: json.dumps(v, separators=(",", ":")) for k, v in texts.items()},
        }
        body = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata}
        return {**body, "spec": spec} if spec else body

    def _partition_owners(self) -> list[tuple[str | None, str | None]]:
        owners: list[tuple[str | None, str | None]] = []
        for entry in self._statefulset["metadata"].get("managedFields", ()):
            strategy = entry.get("fieldsV1", {}).get("f:spec", {}).get("f:updateStrategy", {})
            if "f:partition" in strategy.get("f:rollingUpdate", ()):
                owners.append((entry.get("manager"), entry.get("operation")))
        return owners

    def _previous_template(self) -> Json:
        """A refresh may have removed or reordered containers, and an apply would undo that."""
        previous = self._change.previous
        spec = dict(previous.get("spec", {}))
        ours = {each["name"]: each for each in cast("list[Json]", spec.pop("containers", []))}
        present = self._statefulset["spec"]["template"]["spec"]["containers"]
        if containers := [ours[each["name"]] for each in present if each["name"] in ours]:
            spec["containers"] = containers
        return {key: value for key, value in {**previous, "spec": spec}.items() if value}
