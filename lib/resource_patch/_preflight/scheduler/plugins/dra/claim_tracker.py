"""Who holds which device as the rollout goes on, for every choice that the scheduler could make."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from typing import TYPE_CHECKING, NamedTuple

from ....._kube.objects import Json
from ....._reasons import Reason
from ....finding import Aborted, Uncertain
from . import capacity, extended
from .allocator import Allocation, Allocator, Outcome, Shortage
from .claims import Request
from .inventory import Device, Held, Inventory, Pool

if TYPE_CHECKING:
    from ....._kube import types as k8s
    from . import types

_FINALIZER = "resource.kubernetes.io/delete-protection"


class Holding(NamedTuple):
    """An allocated claim."""

    devices: frozenset[Held]
    holders: frozenset[str] | None
    """The pods of ours that keep it allocated, or None if it outlasts them."""


@dataclasses.dataclass(eq=False)
class TrackedClaim:
    """A claim of our new pods."""

    name: str
    requests: list[Request]
    is_shared: bool = False
    """Whether it is one ResourceClaim for all the replicas, and not a template."""
    holding: Holding | None = None
    """The present allocation of a shared claim."""
    node_selector: k8s.NodeSelector | None = None
    """Where that allocation can be used."""


class Elsewhere(NamedTuple):
    """A shared claim is allocated on other nodes."""

    claim: str


class Assignment(NamedTuple):
    """One of our new pods goes to a node, after these old pods have gone."""

    pod: str
    node: str
    gone: frozenset[str]
    amounts: extended.Amounts = ()
    """The extended resources that it gets through a DeviceClass on that node."""
    overtaken_by: frozenset[tuple[str, str]] = frozenset()
    """The waiting pods that have found room on the node."""


@dataclasses.dataclass
class WaitingPod:
    """Another pod that is waiting, by namespace and name, and its claims that are not allocated."""

    pod: tuple[str, str]
    requests: list[Request]
    unknown: Reason | None = None
    """Why we cannot tell what it would take, if we cannot."""


class _State(NamedTuple):
    taken: frozenset[Held] = frozenset()
    """What was allocated since the rollout began."""
    shared: frozenset[tuple[TrackedClaim, Device]] = frozenset()
    """The new allocations of shared claims."""
    kept: frozenset[TrackedClaim] = frozenset()
    """The shared claims that a new pod took over with their present allocation."""
    unknown: Reason | None = None
    """Why a waiting pod may have taken more than `taken` shows."""


Result = Outcome | Elsewhere


class ClaimTracker:
    """The cluster's devices and claims, and our new pods' claims."""

    def __init__(
        self,
        inventory: Inventory,
        claims: Sequence[TrackedClaim],
        holdings: Sequence[Holding],
        waiting: Sequence[WaitingPod],
        allocator: Callable[[Sequence[Request], Sequence[Pool], Set[Held]], Allocator],
        requests_for: Callable[[extended.Amounts], list[Request]],
        amounts: extended.Amounts,
    ) -> None:
        self.inventory = inventory
        self.claims = claims
        self._requests_for = requests_for
        requests = [*(each for claim in claims for each in claim.requests), *requests_for(amounts)]
        self._subrequests = [subrequest for request in requests for subrequest in request]
        self._waiting = waiting
        self._allocator = allocator
        self._theirs = frozenset(d for h in holdings if h.holders is None for d in h.devices)
        self._ours = [holding for holding in holdings if holding.holders is not None]
        self._states_after: dict[tuple[Assignment, ...], set[_State]] = {(): {_State()}}

    def results(self, earlier: Sequence[Assignment], step: Assignment) -> list[Result]:
        """Return one of each kind of thing that could happen to a pod's claims on a node."""
        if self.is_self_contained(step.node):
            earlier = [each for each in earlier if each.node == step.node]
        kinds: dict[type, Result] = {}
        for before in self._states(tuple(earlier)):
            for state in self._after_waiting_pods(before, step):
                for result in self._try(state, step, step.gone, every_allocation=False):
                    # A waiting pod's unknown claims could undo a success, but not a failure.
                    if state.unknown and isinstance(result, frozenset):
                        raise Uncertain(state.unknown)
                    kinds.setdefault(type(result), result)
        return list(kinds.values())

    def can_abort(self, check_time: Callable[[], None]) -> bool:
        """Report whether some node might stop the scheduler with an error."""
        subrequests = self._subrequests
        if any(not subrequest.count for subrequest in subrequests):
            return True
        for pool in self.inventory.all_pools():
            check_time()
            devices = itertools.chain(*pool.slices)
            verdicts = (each.verdict(device) for device in devices for each in subrequests)
            if not pool.is_valid or any(isinstance(verdict, Aborted) for verdict in verdicts):
                return True
        return False

    def is_self_contained(self, node: str) -> bool:
        """Report whether placements on other nodes leave this one as it is."""
        shares = any(claim.is_shared for claim in self.claims)
        return not shares and all(pool.is_local for pool in self.inventory.pools_on(node))

    def signature(self, node: str) -> Hashable:
        """Return a value that is equal for nodes whose devices serve our claims alike."""
        selectors = [claim.node_selector for claim in self.claims if claim.node_selector]
        within = [self.inventory.reaches({"nodeSelector": each}, node) for each in selectors]
        subrequests = self._subrequests
        numbers: dict[Hashable, int] = {}

        def number(thing: Hashable) -> int | None:
            return None if thing is None else numbers.setdefault(thing, len(numbers))

        def traits(device: Device) -> Hashable:
            return (
                device.is_shareable and device,
                device.id in self._theirs,
                tuple(holding.holders for holding in self._ours if device.id in holding.devices),
                tuple(
                    (number(counter), counter.total, n) for counter, n in device.consumes.items()
                ),
                tuple(
                    (repr(subrequest.verdict(device)), bool(subrequest.untolerated(device)))
                    for subrequest in subrequests
                ),
                tuple(
                    number(device.attribute(a))
                    for subrequest in subrequests
                    for _, a in subrequest.constraints
                ),
            )

        def contents(pool: Pool) -> Hashable:
            slices = (
                tuple((pool.is_local or device, traits(device)) for device in devices)
                for devices in pool.slices
            )
            return pool.is_complete, pool.is_valid, pool.spans_nodes, *slices

        return *within, *map(contents, self.inventory.pools_on(node))

    def _states(self, steps: tuple[Assignment, ...]) -> set[_State]:
        if steps not in self._states_after:
            step = steps[-1]
            self._states_after[steps] = {
                self._record(state, result, gone)
                for before in self._states(steps[:-1])
                for state in self._after_waiting_pods(before, step)
                # The new pod may be scheduled before the old one's claims are released.
                for gone in (step.gone, step.gone - {step.pod})
                for result in self._try(state, step, gone, every_allocation=True)
                if isinstance(result, frozenset)
            }
        return self._states_after[steps]

    def _after_waiting_pods(self, state: _State, step: Assignment) -> set[_State]:
        """Add the states in which a waiting pod has taken what our old pods let go of."""
        states = {state}
        for other in self._waiting:
            try:
                states |= self._after_waiting_pod(other, states, step)
            except Uncertain as error:
                states = {each._replace(unknown=error.reason) for each in states}
        return states

    def _after_waiting_pod(
        self, other: WaitingPod, states: set[_State], step: Assignment
    ) -> set[_State]:
        pools = self.inventory.pools_on(step.node)
        taken_today = self._taken(_State(), frozenset())
        has_landed = other.pod in step.overtaken_by
        if not has_landed and taken_today == self._taken(_State(), step.gone):
            return set()  # We free nothing that it could be waiting for.
        if other.unknown:
            raise Uncertain(other.unknown)
        today = self._allocator(other.requests, pools, taken_today).outcomes()
        if not has_landed and not all(isinstance(outcome, Shortage) for outcome in today):
            return set()  # It is waiting for something other than a device.
        return {
            each._replace(taken=each.taken | {pick.held(other.pod) for pick in outcome})
            for each in states
            for outcome in self._allocator(
                other.requests, pools, self._taken(each, step.gone)
            ).outcomes()
            if not isinstance(outcome, Shortage | Aborted)
        }

    def _try(
        self, state: _State, step: Assignment, gone: frozenset[str], *, every_allocation: bool
    ) -> Iterator[Result]:
        node = step.node
        requests: list[Request] = []
        for claim in self.claims:
            reaches: list[types.Reach] = [
                device.reach for owner, device in state.shared if owner is claim
            ]
            if self._is_kept(claim, state, gone):
                reaches = [{"nodeSelector": claim.node_selector}] if claim.node_selector else []
            elif not reaches:
                requests += claim.requests
            if not all(self.inventory.reaches(reach, node) for reach in reaches):
                yield Elsewhere(claim.name)
                return
        requests += self._requests_for(step.amounts)
        pools = self.inventory.pools_on(node)
        allocator = self._allocator(requests, pools, self._taken(state, gone))
        yield from allocator.outcomes(every_allocation=every_allocation)

    def _is_kept(self, claim: TrackedClaim, state: _State, gone: frozenset[str]) -> bool:
        if claim.holding is None or any(owner is claim for owner, _ in state.shared):
            return False
        holders = claim.holding.holders
        return claim in state.kept or holders is None or not holders <= gone

    def _taken(self, state: _State, gone: frozenset[str]) -> frozenset[Held]:
        held = [h for h in self._ours if h.holders and not h.holders <= gone]
        held += [claim.holding for claim in state.kept if claim.holding]
        return self._theirs.union(state.taken, *(holding.devices for holding in held))

    def _record(self, state: _State, picks: Allocation, gone: frozenset[str]) -> _State:
        shared = {claim.name: claim for claim in self.claims if claim.is_shared}
        return _State(
            state.taken
            | {pick.held(len(state.taken)) for pick in picks if not pick.subrequest.is_admin},
            state.shared | {(shared[n.claim], device) for n, device in picks if n.claim in shared},
            state.kept | {claim for claim in self.claims if self._is_kept(claim, state, gone)},
            state.unknown,
        )


def holding_of(claim: types.ResourceClaim, namespace: str, our_pods: set[str]) -> Holding | None:
    """Read what a ResourceClaim holds, and whether it goes with our old pods."""
    status = claim.get("status", {})
    if "allocation" not in status:
        return None
    results = status["allocation"].get("devices", {}).get("results", ())
    devices = frozenset(_held(result) for result in results if not result.get("adminAccess"))
    users = status.get("reservedFor", ())
    names = {user["name"] if user["resource"] == "pods" else "" for user in users}
    owner = owning_pod(claim)
    holders = frozenset(names | {owner} if owner else names)
    # Only a claim that the scheduler allocated is released when its last pod has gone.
    released = owner or _FINALIZER in claim["metadata"].get("finalizers", ())
    ours = claim["metadata"]["namespace"] == namespace and holders and holders <= our_pods
    return Holding(devices, holders if ours and released else None)


def _held(result: Json) -> Held:
    device = result["driver"], result["pool"], result["device"]
    if share := result.get("shareID"):
        return capacity.Share(device, share, capacity.read(result.get("consumedCapacity", {})))
    return device


def owning_pod(claim: types.ResourceClaim) -> str | None:
    """Return the name of the pod for which a claim was made from a template."""
    owners = claim["metadata"].get("ownerReferences", ())
    return next((owner["name"] for owner in owners if owner["kind"] == "Pod"), None)
