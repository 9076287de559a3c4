"""One application's StatefulSet and pods: what we read of them, and every write."""

from __future__ import annotations

import contextlib
import json
import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from .._errors import Conflict, NotFound
from .._kube.client import Api, path
from .._kube.connection import wait_time
from .._kube.managed_fields import PARTITION, other_owners, we_own
from .._kube.objects import Json, is_ready, name_of, ordinal_of
from .annotation import ANNOTATION, CHANGES, Record, write_record
from .plan import owned_template
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .._kube import types as k8s

logger = logging.getLogger(__name__)

POLL_PAUSE = 0.25
CONTROLLER_WAIT = 5.0
"""Seconds that we give the controller to notice a new template."""


class StatefulSetClient:
    """Reads are kept until `forget`; writes fail with `Conflict` if the object has changed."""

    def __init__(self, api: Api, name: str, namespace: str | None = None) -> None:
        self.api = api
        self.name = name
        self.namespace = namespace or api.namespace
        self.path = path("apps/v1", "statefulsets", name, namespace=self.namespace)
        self.may_hold_partition: Callable[[], bool] = lambda: True
        """Whether a partition that we raise now would be left alone until we lower it."""
        self._live: Snapshot | None = None
        self._revisions: dict[str, k8s.PodTemplate | None] = {}

    def live(self, *, patient: bool = True) -> Snapshot:
        """Return the StatefulSet and its pods, at the cost of two requests the first time."""
        if self._live is None:
            statefulset = self.api.get(self.path, patient=patient)
            self._live = Snapshot(statefulset, self._list_pods(statefulset))
        return self._live

    def forget(self) -> None:
        """Make the next `live` read again."""
        self._live = None

    def pause(self) -> None:
        """Give the cluster a moment, and make the next `live` read again."""
        time.sleep(wait_time(POLL_PAUSE))
        self.forget()

    def confirm(self, live: Snapshot) -> None:
        """Raise `Conflict` if somebody has changed or replaced the StatefulSet."""
        now, before = Snapshot(self.api.get(self.path), []), live
        marks = [
            (each.statefulset["spec"], each.statefulset["metadata"]["uid"], each.annotation)
            for each in (now, before)
        ]
        if marks[0] != marks[1]:
            raise Conflict("the StatefulSet changed during the check")

    def pod_path(self, name: str, *subresource: str) -> str:
        """Return the URL path of one of our pods."""
        return path("v1", "pods", name, *subresource, namespace=self.namespace)

    def revision_template(self, revision: str) -> k8s.PodTemplate | None:
        """Return the pod template of a ControllerRevision, or None if that is gone."""
        if revision not in self._revisions:
            where = path("apps/v1", "controllerrevisions", revision, namespace=self.namespace)
            found = self.api.find(where) if revision else None
            self._revisions[revision] = template = found and found["data"]["spec"]["template"]
            if template:
                template.pop("$patch", None)
        return self._revisions[revision]

    def write(
        self,
        live: Snapshot,
        owned: Json,
        record: Record,
        *,
        changes: Mapping[str, object] = {},
        force: bool = False,
        hold: bool = False,
        dry_run: bool = False,
    ) -> Snapshot:
        """Apply `owned` as our whole share of the template, unless `live` is out of date.

        `changes` replaces keys of the second annotation, and None removes one. With `hold` the
        controller replaces no pod; without it, a partition of ours is released.
        """
        hold = hold and live.rolls_by_itself and live.partition_holder is None
        body = _apply_body(live, owned, record, changes, hold)
        # Whoever restores an annotation by hand becomes its owner, and we must take it back.
        paths = (("metadata", "annotations", name) for name in (ANNOTATION, CHANGES))
        force = force or hold or any(other_owners(live.statefulset, each) for each in paths)
        if dry_run:
            return Snapshot(self.api.apply(self.path, body, force=force, dry_run=True), live.pods)
        body["metadata"]["resourceVersion"] = live.statefulset["metadata"]["resourceVersion"]
        self.forget()  # If the reply is lost, the write may have landed all the same.
        self._live = Snapshot(self.api.apply(self.path, body, force=force), live.pods)
        return self._live

    def annotate(
        self, live: Snapshot, changes: Mapping[str, object], record: Record | None = None
    ) -> Snapshot:
        """Write our annotations, and leave the template and the partition as they are."""
        owned, hold = owned_template(live, live.our_amounts), live.we_hold_partition
        return self.write(live, owned, record or live.record, changes=changes, hold=hold)

    def hand_back(self, patch: Json) -> None:
        """Change who owns fields, and no field itself; the patch has its own precondition."""
        self.forget()
        self.api.patch(self.path, patch, kind="merge")

    def wait_for_controller(self) -> bool:
        """Give the controller a few seconds to see the latest change; report whether it has."""
        deadline = time.monotonic() + CONTROLLER_WAIT
        while self.live().newest_revision is None and time.monotonic() < deadline:
            self.pause()
        return self.live().newest_revision is not None

    def replace_stuck_pods(self) -> None:
        """Delete the pods of an earlier template that the controller may wait on for good."""
        # Until it has seen the new template, the controller would recreate the same pod.
        if all(map(is_ready, self.live().pods)) or not self.wait_for_controller():
            return
        for pod in self.live().pods_to_replace:
            logger.info("replacing pod %s, which is stuck on an earlier template", name_of(pod))
            self.forget()
            with contextlib.suppress(Conflict, NotFound):
                metadata = pod["metadata"]
                preconditions = {key: metadata[key] for key in ("uid", "resourceVersion")}
                self.api.delete(self.pod_path(name_of(pod)), preconditions)

    def _list_pods(self, statefulset: k8s.StatefulSet) -> list[k8s.Pod]:
        labels = statefulset["spec"]["selector"].get("matchLabels", {})
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        pods = self.api.items(
            path("v1", "pods", namespace=self.namespace), {"labelSelector": selector}
        )
        return unit_pods(statefulset, pods)


def unit_pods(statefulset: k8s.StatefulSet, pods: Iterable[k8s.Pod]) -> list[k8s.Pod]:
    """Return the pods that are units, lowest first. A charm's Jobs may carry the same labels."""
    is_unit = re.compile(rf"{re.escape(name_of(statefulset))}-[0-9]+").fullmatch
    return sorted((pod for pod in pods if is_unit(name_of(pod))), key=ordinal_of)


def _apply_body(
    live: Snapshot, owned: Json, record: Record, changes: Mapping[str, object], hold: bool
) -> Json:
    spec: Json = {"template": owned} if owned else {}
    # Leaving the partition out would delete `rollingUpdate`, which other tools expect to find.
    if hold or (we_own(live.statefulset, PARTITION) and not live.partition_holder):
        spec["updateStrategy"] = {"rollingUpdate": {"partition": live.replicas if hold else 0}}
    annotations = {ANNOTATION: write_record(record)}
    if kept := {
        key: value for key, value in {**live.changes, **changes}.items() if value is not None
    }:
        annotations[CHANGES] = json.dumps(kept, separators=(",", ":"))
    elif other_owners(live.statefulset, ("metadata", "annotations", CHANGES)):
        annotations[CHANGES] = "{}"  # Leaving it out would leave the other manager's text.
    name, uid = name_of(live.statefulset), live.statefulset["metadata"]["uid"]
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        # Without the UID, an apply would create a StatefulSet that has just been deleted.
        "metadata": {"name": name, "uid": uid, "annotations": annotations},
        **({"spec": spec} if spec else {}),
    }
