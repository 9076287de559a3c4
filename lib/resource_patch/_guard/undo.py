"""The write that rolls a change back, its Event, and the question whether admission needs it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from .. import _stored
from .._kube import events, objects
from .._kube.managed_fields import apply_body, as_dry_run
from .._kube.objects import CHANGES_ANNOTATION, STATE_ANNOTATION, Json
from .record import ROLLBACK, RecordedChange, RollbackCause, read_changes

if TYPE_CHECKING:
    from .._kube import types as k8s


class Undo(NamedTuple):
    """The rollback of one change, from one reading of the StatefulSet."""

    change: RecordedChange
    statefulset: k8s.StatefulSet

    @property
    def force(self) -> bool:
        """`nodeSelector` has one owner as a whole. Any other field that was taken from us stays."""
        return "nodeSelector" in self.change.fields

    def body(self, cause: RollbackCause | None) -> Json:
        """Return the apply that restores our fields and records why. A newer write fails it."""
        changes = read_changes(self.statefulset)
        changes[ROLLBACK]["failure"] = _stored.encode(cause)
        text = self.statefulset["metadata"].get("annotations", {}).get(STATE_ANNOTATION, "")
        state = _stored.parse(text) or {"version": 1}
        failed = self.statefulset["status"].get("updateRevision", "")
        state["outdated"] = sorted({*state.get("outdated", ()), failed})
        state["overrides"] = self.change.overrides
        state = {key: value for key, value in state.items() if value and key != "resize"}
        texts = {STATE_ANNOTATION: _stored.dump(state), CHANGES_ANNOTATION: _stored.dump(changes)}
        return apply_body(self.statefulset, self._previous_template(), texts)

    def event(self, cause: RollbackCause, now: float) -> Json:
        """Return the Event that tells of the rollback."""
        message = f"Rolled back {cause.what}, because of pod {cause.pod}: {cause.detail}"
        key = f"rollback-{self.change.id}"
        return events.manifest(
            self.statefulset, key, "Warning", "ResourcesRolledBack", message, now
        )

    def why_refused(self, try_pod: Callable[[Json], str], try_apply: Callable[[Json], Json]) -> str:
        """Return why admission refuses a new pod, unless it would refuse a previous one too.

        Args:
            try_pod: Makes a dry run of creating a pod, and returns the refusal or nothing.
            try_apply: Makes a dry run of an apply, and returns the StatefulSet.
        """
        pod = self._pod(self.statefulset["spec"]["template"])
        if not try_pod(pod):
            return ""
        restored = try_apply(as_dry_run(self.body(None)))
        if try_pod(self._pod(restored["spec"]["template"])):
            return ""
        refusal = try_pod(pod)  # Whatever refused every pod may have gone between the questions.
        return refusal.partition(" is forbidden: ")[2] or refusal

    def _pod(self, template: k8s.PodTemplate) -> Json:
        claims = self.statefulset["spec"].get("volumeClaimTemplates", ())
        names = [claim["metadata"]["name"] for claim in claims]
        volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
        volumes += [v for v in template["spec"].get("volumes", ()) if v["name"] not in names]
        metadata = {
            **template.get("metadata", {}),
            "generateName": f"{objects.name_of(self.statefulset)}-",
            "ownerReferences": [objects.owner_reference(self.statefulset)],
        }
        spec = {**template["spec"], "volumes": volumes}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _previous_template(self) -> Json:
        """A refresh may have removed or reordered containers, and an apply would undo that."""
        spec: Json = dict(self.change.previous.get("spec", {}))
        ours = {each["name"]: each for each in spec.pop("containers", ())}
        present = self.statefulset["spec"]["template"]["spec"]["containers"]
        if containers := [ours[each["name"]] for each in present if each["name"] in ours]:
            spec["containers"] = containers
        return {
            key: value for key, value in {**self.change.previous, "spec": spec}.items() if value
        }
