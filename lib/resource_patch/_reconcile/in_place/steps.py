"""Carry out the resize that the annotation records.

No step remembers the one before: each looks at the cluster and does the first thing that is
missing. So any unit can take over at any point, and several can work at once.
"""

from __future__ import annotations

import contextlib
import copy
import logging
import time
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..._errors import Conflict, Forbidden, NotFound, Rejected
from ..._kube.amounts import amounts_of, nest, with_default_requests
from ..._kube.client import path
from ..._kube.connection import wait_time
from ..._kube.objects import (
    REVISION_LABEL,
    SIDES,
    Json,
    Slot,
    is_ready,
    name_of,
    revision_of,
    runs_hooks,
)
from ..._kube.units import same_amount
from ..._quantity import Quantity
from ..._reasons.in_place import Resizing
from ..._reasons.refresh import Refresh
from ..._statefulset.annotation import Infeasible, Record, Resize, Size
from ..._statefulset.client import StatefulSetClient
from ..._statefulset.plan import Plan, owned_template
from ..._statefulset.snapshot import Snapshot
from ..._text import digest
from ..status import partition_held, rejection
from .kubelet import RESIZABLE, Severity, Stall, gravest_answer, why_unproven, would_restart

if TYPE_CHECKING:
    from ..._kube import types as k8s

logger = logging.getLogger(__name__)

RESIZE_WAIT = 20.0
"""Seconds that one hook waits for the kubelets and the controller."""
LEADER_WAIT = 5.0
"""Seconds that a unit waits for its leader, whose own hook usually runs at the same time."""
_LAST_MOVES = 8
"""Moves still made after that, so that a hook does not stop just short of the end."""

_SETTLING = Stall(Severity.SETTLING, Resizing.SETTLING())


def prepare(live: Snapshot, plan: Plan) -> Resize:
    """Return the step that would give the running pods what new pods would get."""
    touched = {
        (slot.container, slot.resource) for slot in plan.wanted if slot.resource in RESIZABLE
    }
    goal = with_default_requests(
        {slot: a for slot, a in plan.after.items() if (slot.container, slot.resource) in touched}
    )
    now = amounts_of(next(iter(live.placed_pods), live.template))
    added_limits = frozenset(slot for slot in goal if slot.side == "limits" and slot not in now)
    # Nor can a request be taken off again, but zero means the same.
    undo = {slot: now.get(slot, Quantity("0")) for slot in goal.keys() - added_limits}
    return Resize(
        Size(plan.amounts, goal), Size(live.our_amounts, undo), round(time.time(), 3), added_limits
    )


def begin(app: StatefulSetClient, live: Snapshot, plan: Plan, changes: Json) -> None:
    """Record a resize. From here on, any hook of any unit will finish it."""
    app.annotate(live, changes, live.record._replace(resize=prepare(live, plan), infeasible=None))


def put_back(app: StatefulSetClient, live: Snapshot, stall: Stall) -> None:
    """Turn the recorded resize round, so that it leads to where the pods were."""
    resize = live.record.resize
    assert resize is not None and resize.undo is not None
    infeasible = None
    if stall.severity is Severity.INFEASIBLE:
        infeasible = Infeasible(infeasible_key(app, live, resize.goal.pods), stall.reason.line())
    back = resize._replace(goal=resize.undo, undo=None, since=round(time.time(), 3))
    app.annotate(live, {}, live.record._replace(resize=back, infeasible=infeasible))


def infeasible_key(app: StatefulSetClient, live: Snapshot, goal: Mapping[Slot, Quantity]) -> str:
    """Return a digest that holds until the amounts change, or the nodes that the pods are on."""
    names = sorted({pod["spec"].get("nodeName", "") for pod in live.placed_pods})
    try:
        nodes: list[k8s.Node | None] = [app.api.find(path("v1", "nodes", name)) for name in names]
    except Forbidden:
        nodes = []
    return digest(
        [nest(goal), names, [node and node["status"].get("allocatable") for node in nodes]]
    )


def drive(app: StatefulSetClient) -> Stall | None:
    """Take the recorded resize as far as it goes; return what stops it, or None at its end."""
    run = _Run(app)
    moves_left = _LAST_MOVES
    while True:
        live = app.live()
        resize = live.record.resize
        if resize is None:
            return None
        try:
            stall = run.move(live, resize)
        except (Conflict, NotFound):
            stall = _SETTLING
        except Rejected as error:
            if resize.undo is None:
                raise
            stall = Stall(Severity.REJECTED, rejection(error))
        if stall and not run.is_worth_waiting_for(stall, resize):
            return stall
        moves_left -= not run.is_patient
        if moves_left < 0:
            return _SETTLING
        if stall:
            app.pause()


def look(live: Snapshot) -> Stall:
    """Return what the recorded resize is waiting for, without touching it."""
    return gravest_answer(live.placed_pods) or why_busy(live) or _SETTLING


def why_busy(live: Snapshot) -> Stall | None:
    """Return what must end before we may take the partition, if anything."""
    if live.partition_holder:
        return Stall(Severity.BUSY, partition_held(live))
    if live.newest_revision is None:
        return _SETTLING
    is_rolling = live.rolls_by_itself and any(map(live.is_behind, live.pods))
    if is_rolling and not live.we_hold_partition and not live.is_stalled:
        return Stall(Severity.BUSY, Resizing.ROLLOUT_FIRST())
    return None


def lagging(pods: Iterable[k8s.Pod], goal: Mapping[Slot, Quantity]) -> list[k8s.Pod]:
    """Return the pods whose spec lacks one of these amounts."""
    return [pod for pod in pods if _missing(pod, goal)]


def send_resize(
    app: StatefulSetClient, pod: k8s.Pod, goal: Mapping[Slot, Quantity], *, dry_run: bool = False
) -> k8s.Pod:
    """Give a pod these amounts, unless it has changed since we read it."""
    present = {container["name"] for container in pod["spec"]["containers"]}
    containers = [{"name": n, "resources": r} for n, r in nest(goal).items() if n in present]
    body: Json = {"spec": {"containers": containers}}
    if not dry_run:
        body["metadata"] = {"resourceVersion": pod["metadata"]["resourceVersion"]}
    return app.api.patch(app.pod_path(name_of(pod), "resize"), body, dry_run=dry_run)


def send_label(
    app: StatefulSetClient, pod: k8s.Pod, revision: str, *, dry_run: bool = False
) -> None:
    """Label a pod with a revision, unless it has changed since we read it."""
    metadata: Json = {"labels": {REVISION_LABEL: revision}}
    if not dry_run:
        metadata["resourceVersion"] = pod["metadata"]["resourceVersion"]
    app.api.patch(app.pod_path(name_of(pod)), {"metadata": metadata}, kind="merge", dry_run=dry_run)


def replaces_no_running_pod(
    app: StatefulSetClient, live: Snapshot, template: k8s.PodTemplate
) -> bool:
    """Report whether a template is the one that the running pods already have."""
    running = filter(runs_hooks, live.placed_pods)
    revisions = (app.revision_template(revision_of(pod)) for pod in running)
    return all(same_but_for((), revision, template) for revision in revisions)


def same_but_for(
    slots: Collection[Slot], one: k8s.PodTemplate | None, other: k8s.PodTemplate | None
) -> bool:
    """Report whether two pod templates differ in these amounts alone."""
    if one is None or other is None:
        return False
    return _without(slots, one) == _without(slots, other)


class _Run:
    """One hook's go at a resize."""

    def __init__(self, app: StatefulSetClient) -> None:
        self._app = app
        self._deadline = time.monotonic() + wait_time(RESIZE_WAIT)
        self._has_asked = False
        self._kept_as_is: set[str] = set()

    @property
    def is_patient(self) -> bool:
        return time.monotonic() < self._deadline

    def is_worth_waiting_for(self, stall: Stall, resize: Resize) -> bool:
        if stall.reason.code is Refresh.LEADER_FINISHES:
            return time.time() - resize.since < wait_time(LEADER_WAIT) and self.is_patient
        if stall.severity is Severity.SETTLING:
            return self.is_patient
        return stall.severity is Severity.IN_PROGRESS and self._waits_for_kubelets(resize)

    def _waits_for_kubelets(self, resize: Resize) -> bool:
        """A kubelet that has already taken long must not hold up every later hook too."""
        return self.is_patient and (
            self._has_asked or time.time() - resize.since < wait_time(RESIZE_WAIT)
        )

    def move(self, live: Snapshot, resize: Resize) -> Stall | None:
        """Make the next write, or return what it has to wait for."""
        is_template_due = live.our_amounts != resize.goal.template
        goal, is_way_back = resize.goal.pods, resize.undo is None
        busy = why_busy(live) if is_template_due else None
        # On the way back only the template waits, since the pods may be OOM-killed meanwhile.
        if busy and not is_way_back:
            return busy

        for stage in _stages(live, resize):
            pods = lagging(live.placed_pods, stage)
            pods = [pod for pod in pods if pod["metadata"]["uid"] not in self._kept_as_is]
            if any(would_restart(pod, stage) for pod in pods):
                # One unit goes down at a time, as in a rollout. Those that are down go first.
                down = [pod for pod in pods if not is_ready(pod)]
                done = [pod for pod in live.placed_pods if pod not in pods]
                answer = gravest_answer(done) or next(filter(None, map(why_unproven, done)), None)
                if not down and (stall := self._heed(answer, resize)):
                    return stall
                pods = down or pods[-1:]
            if pods:
                return self._resize(pods, stage, is_way_back=is_way_back)
            if stall := self._heed(gravest_answer(live.placed_pods), resize):
                return stall

        if busy:
            return busy
        # A pod that is being recreated may come back at the old size.
        if self.is_patient and len(live.placed_pods) + len(live.stuck_pods) < live.replicas:
            return _SETTLING
        if is_template_due and not self._app.may_hold_partition():
            return Stall(Severity.SETTLING, Refresh.LEADER_FINISHES())
        owned = owned_template(live, resize.goal.template)
        if is_template_due or (live.we_hold_partition and live.partition < live.replicas):
            self._app.write(live, owned, live.record, hold=True)
        elif live.newest_revision is None:
            return _SETTLING
        elif not self._relabel(live, {*goal, *resize.added_limits}, is_way_back=is_way_back):
            self._app.write(live, owned, _record_after(live, resize))
        return None

    def _heed(self, answer: Stall | None, resize: Resize) -> Stall | None:
        """The way back must end whatever a kubelet says, or no other change could ever start."""
        if answer is None or resize.undo is not None:
            return answer
        is_waiting = self._waits_for_kubelets(resize)
        return answer._replace(severity=Severity.IN_PROGRESS) if is_waiting else None

    def _resize(
        self, pods: list[k8s.Pod], goal: Mapping[Slot, Quantity], *, is_way_back: bool
    ) -> None:
        self._app.forget()
        self._has_asked = True
        for pod in pods:
            try:
                if _missing(send_resize(self._app, pod, goal), goal):
                    raise Rejected("a webhook changed the amounts")
            except Rejected as error:
                if not is_way_back:
                    raise
                self._put_back_requests(pod, goal, error)

    def _put_back_requests(
        self, pod: k8s.Pod, goal: Mapping[Slot, Quantity], why: Rejected
    ) -> None:
        """Kubernetes 1.33 lowers no memory limit; the requests are what the node lacks room for."""
        logger.warning("cannot put pod %s back in full: %r", name_of(pod), str(why))
        rest = {slot: amount for slot, amount in goal.items() if slot[1:] != ("limits", "memory")}
        with contextlib.suppress(Rejected):
            if _missing(pod, rest):
                send_resize(self._app, pod, rest)
        self._kept_as_is.add(pod["metadata"]["uid"])

    def _relabel(self, live: Snapshot, resized: Collection[Slot], *, is_way_back: bool) -> bool:
        """Tell the controller which pods are up to date now; report whether there were any."""
        app, newest = self._app, live.newest_revision or ""
        pods = [
            pod
            for pod in filter(live.is_behind, live.placed_pods)
            # Any other difference, such as a new image, still needs its rollout.
            if same_but_for(
                resized, app.revision_template(revision_of(pod)), app.revision_template(newest)
            )
        ]
        has_relabelled = False
        for pod in pods:
            app.forget()
            try:
                send_label(app, pod, newest)
                has_relabelled = True
            except Rejected as error:
                if not is_way_back:
                    raise
                # One restart is better than a partition that is held for good.
                logger.warning("pod %s will be replaced: %r", name_of(pod), str(error))
        return has_relabelled


def _stages(live: Snapshot, resize: Resize) -> list[Mapping[Slot, Quantity]]:
    """A first limit cannot be taken back, so it comes last, unless that costs a second restart."""
    goal = resize.goal.pods
    limits = {slot: a for slot, a in goal.items() if slot in resize.added_limits}
    rest = {slot: a for slot, a in goal.items() if slot not in limits}
    restarts = any(would_restart(pod, limits) for pod in live.placed_pods)
    return [goal] if restarts else [rest, goal]


def _record_after(live: Snapshot, resize: Resize) -> Record:
    """Return the record for the end of a resize, in either direction."""
    record = live.record
    unwanted = {*resize.added_limits, *(slot for _, slot in record.leftovers)}
    unwanted -= resize.goal.template.keys()
    return record._replace(
        resize=None,
        resized_at=record.resized_at if resize.undo is None else round(time.time(), 3),
        leftovers=frozenset(
            (pod["metadata"]["uid"], slot)
            for pod in live.placed_pods
            for slot in unwanted & amounts_of(pod).keys()
        ),
    )


def _missing(pod: k8s.Pod, goal: Mapping[Slot, Quantity]) -> bool:
    now = amounts_of(pod)
    present = {container["name"] for container in pod["spec"]["containers"]}
    return any(
        slot.container in present and not same_amount(slot.resource, amount, now.get(slot))
        for slot, amount in goal.items()
    )


def _without(slots: Collection[Slot], template: k8s.PodTemplate) -> Any:
    rest: Json = copy.deepcopy({**template})
    rest.get("metadata", {}).pop("creationTimestamp", None)
    for container in rest["spec"]["containers"]:
        resources: Json = container.setdefault("resources", {})
        for side in SIDES:
            amounts = resources.get(side, {}).items()
            resources[side] = {
                resource: Quantity(text)
                for resource, text in amounts
                if (container["name"], side, resource) not in slots
            }
    return rest
