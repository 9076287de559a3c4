"""One application's StatefulSet and pods: what we read of them, and every write."""

from __future__ import annotations

import contextlib
import logging
import re
import time

from .._errors import Conflict, NotFound
from .._kube.client import Api, path
from .._kube.managed_fields import PARTITION, other_owners, we_own
from .._kube.objects import Obj, dig, is_unscheduled, name_of, ordinal_of
from .annotation import ANNOTATION, Record, write_record
from .snapshot import Snapshot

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
        self._live: Snapshot | None = None
        self._revisions: dict[str, Obj | None] = {}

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
        time.sleep(POLL_PAUSE)
        self.forget()

    def confirm(self, live: Snapshot) -> None:
        """Raise `Conflict` if somebody has changed or replaced the StatefulSet."""
        now, before = self.api.get(self.path), live.statefulset
        for keys in (("spec",), ("metadata", "uid"), ("metadata", "annotations", ANNOTATION)):
            if dig(now, *keys) != dig(before, *keys):
                raise Conflict("the StatefulSet changed during the check")

    def pod_path(self, name: str, *subresource: str) -> str:
        """Return the URL path of one of our pods."""
        return path("v1", "pods", name, *subresource, namespace=self.namespace)

    def revision_template(self, revision: str) -> Obj | None:
        """Return the pod template of a ControllerRevision, or None if that is gone."""
        if revision not in self._revisions:
            where = path("apps/v1", "controllerrevisions", revision, namespace=self.namespace)
            found = self.api.find(where) if revision else None
            template: Obj | None = dig(found or {}, "data", "spec", "template")
            self._revisions[revision] = template and {
                key: value for key, value in template.items() if key != "$patch"
            }
        return self._revisions[revision]

    def rehearse(
        self, live: Snapshot, owned: Obj, record: Record, *, force: bool = False
    ) -> Snapshot:
        """Return what `write` would leave, with the server's validation and defaults."""
        body = self._body(live, owned, record, hold=False)
        force = force or _annotation_was_edited(live)
        return Snapshot(self.api.apply(self.path, body, force=force, dry_run=True), live.pods)

    def write(
        self, live: Snapshot, owned: Obj, record: Record, *, force: bool = False, hold: bool = False
    ) -> Snapshot:
        """Apply `owned` as our whole share of the template, unless `live` is out of date.

        With `hold` the controller replaces no pod; without it, a partition of ours is released.
        """
        hold = hold and live.rolls_by_itself and live.partition_holder is None
        body = self._body(live, owned, record, hold)
        body["metadata"]["resourceVersion"] = live.statefulset["metadata"]["resourceVersion"]
        self.forget()  # If the reply is lost, the write may have landed all the same.
        force = force or hold or _annotation_was_edited(live)
        self._live = Snapshot(self.api.apply(self.path, body, force=force), live.pods)
        return self._live

    def hand_back(self, patch: Obj) -> None:
        """Change who owns fields, and no field itself; the patch has its own precondition."""
        self.forget()
        self.api.patch(self.path, patch, kind="merge")

    def wait_for_controller(self) -> bool:
        """Give the controller a few seconds to see the latest change; report whether it has."""
        deadline = time.monotonic() + CONTROLLER_WAIT
        while self.live().newest_revision is None and time.monotonic() < deadline:
            self.pause()
        return self.live().newest_revision is not None

    def replace_stale_pending_pods(self) -> None:
        """Delete the Pending pods of an earlier template, which the controller may wait on."""
        # Until it has seen the new template, the controller would recreate the same pod.
        if not any(map(is_unscheduled, self.live().pods)) or not self.wait_for_controller():
            return
        live = self.live()
        for pod in live.pods:
            if is_unscheduled(pod) and live.is_behind(pod) and ordinal_of(pod) >= live.partition:
                logger.info("replacing Pending pod %s, which has an earlier template", name_of(pod))
                self.forget()
                with contextlib.suppress(Conflict, NotFound):
                    preconditions = {k: pod["metadata"][k] for k in ("uid", "resourceVersion")}
                    self.api.delete(self.pod_path(name_of(pod)), preconditions)

    def _list_pods(self, statefulset: Obj) -> list[Obj]:
        labels: Obj = dig(statefulset, "spec", "selector", "matchLabels", default={})
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        pods = self.api.items(
            path("v1", "pods", namespace=self.namespace), {"labelSelector": selector}
        )
        # A charm's jobs may carry the same labels.
        is_unit = re.compile(rf"{re.escape(self.name)}-[0-9]+").fullmatch
        return sorted((pod for pod in pods if is_unit(name_of(pod))), key=ordinal_of)

    def _body(self, live: Snapshot, owned: Obj, record: Record, hold: bool) -> Obj:
        spec: Obj = {"template": owned} if owned else {}
        # Leaving the partition out would delete `rollingUpdate`, which other tools expect to find.
        if hold or we_own(live.statefulset, PARTITION):
            spec["updateStrategy"] = {"rollingUpdate": {"partition": live.replicas if hold else 0}}
        return {
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": {
                "name": self.name,
                # Without the UID, an apply would create a StatefulSet that has just been deleted.
                "uid": live.statefulset["metadata"]["uid"],
                "annotations": {ANNOTATION: write_record(record)},
            },
            **({"spec": spec} if spec else {}),
        }


def _annotation_was_edited(live: Snapshot) -> bool:
    """Whoever restores our annotation by hand becomes its owner, and we must take it back."""
    return bool(other_owners(live.statefulset, ("metadata", "annotations", ANNOTATION)))
