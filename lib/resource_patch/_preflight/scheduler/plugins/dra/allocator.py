"""Everything that the scheduler could make of some claims on one node.

It takes devices in the order of their slice, but the order of slices is its own, and its versions
differ on incomplete pools and in their faults. So there can be several outcomes.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from typing import NamedTuple

from ....._reasons import Reason
from ....._reasons.dra import DeviceAdvice, DeviceClaim, DeviceDoubt, DevicePhrase
from ....finding import Aborted, Uncertain
from .claims import Request, Subrequest
from .inventory import Device, Held, Pool
from .search import MAX_DEVICES, Pick, Search, has_capacity, has_room, is_faulty

Allocation = frozenset[Pick]
_Slices = list[list[Device]]


class Shortage(NamedTuple):
    """A request that cannot be served."""

    subrequest: Subrequest
    matching: int
    free: int
    taint: str = ""
    """The key of a taint, if tolerating it and its like would free enough devices."""
    by_fault: bool = False
    """Whether a scheduler without the faults of 1.34 would have found them."""

    @property
    def missing(self) -> int:
        """How many more devices would have to be free, other requests aside."""
        return max((self.subrequest.count or self.matching or 1) - self.free, 0)

    @property
    def reason(self) -> Reason:
        """The counts, and a single piece of advice, since a status has no room for more."""
        count = self.subrequest.count
        wanted = {None: DevicePhrase.ALL(), 1: DevicePhrase.ONE()}.get(count)
        reason = DeviceClaim.TOO_FEW(
            request=self.subrequest.label,
            wanted=wanted or DevicePhrase.SEVERAL(count=count),
            matching=self.matching,
            free=self.free,
        )
        if self.by_fault:
            reason = DeviceClaim.OVERLOOKED(shortage=reason)
        elif not self.missing:
            reason = DeviceClaim.NOT_TOGETHER(shortage=reason)
        if self.taint:
            return reason.advising(DeviceAdvice.TOLERATE(key=self.taint))
        can_be_freed = self.free < self.matching >= (count or 0) and not self.by_fault
        return reason.advising(DeviceAdvice.FREE() if can_be_freed else None)


Outcome = Allocation | Shortage | Aborted


@dataclasses.dataclass
class Allocator:
    """Some requests, and the pools of one node."""

    requests: Sequence[Request]
    pools: Sequence[Pool]
    taken: Set[Held]
    tick: Callable[[], None]
    """Called at every step, to raise when time is up."""
    version: Callable[[], str]
    """Returns the server's version. It costs a request."""

    def outcomes(self, *, every_allocation: bool = True) -> Iterator[Outcome]:
        """Yield what could happen, with repeats. Without `every_allocation`, one may stand for all.

        Raises:
            Uncertain: if the answer rests on something that we cannot predict.
        """
        if not self.requests:
            yield frozenset()
            return
        try:
            self._check_sizes()
        except Aborted as error:
            yield error
            return
        sound = [pool for pool in self.pools if pool.is_complete and pool.is_valid]
        yield from self._over(sound, every_allocation)
        # Later versions skip such pools; 1.34 uses an incomplete one, and stops at an invalid one.
        if any(not pool.is_complete for pool in self.pools):
            yield from self._over([pool for pool in self.pools if pool.is_valid], every_allocation)
        for pool in self.pools:
            if not pool.is_valid:
                yield Aborted(
                    DeviceClaim.INVALID_POOL(request=self.requests[0][0].label, pool=pool.name)
                )

    def _check_sizes(self) -> None:
        """Check each claim's size before searching, as the scheduler does, with `All` counted."""
        least: dict[str, int] = {}
        for request in self.requests:
            claim = request[0].claim
            size = min(subrequest.count or self._count_all(subrequest) for subrequest in request)
            least[claim] = least.get(claim, 0) + size
            if least[claim] > MAX_DEVICES:
                raise Aborted(DeviceClaim.TOO_MANY(request=request[0].label, most=MAX_DEVICES))

    def _count_all(self, subrequest: Subrequest) -> int:
        count = 0
        for pool in self.pools:
            if not (pool.is_complete and pool.is_valid):
                state = "incomplete" if pool.is_valid else "invalid"
                raise Aborted(
                    DeviceClaim.ALL_OF_POOL(request=subrequest.label, pool=pool.name, state=state)
                )
            if pool.spans_nodes:
                raise Uncertain(DeviceDoubt.ALL_ACROSS_NODES(request=subrequest.label))
            for device in itertools.chain(*pool.slices):
                if isinstance(verdict := subrequest.verdict(device), Exception):
                    raise verdict
                count += verdict
        return count

    def _over(self, pools: Sequence[Pool], every_allocation: bool) -> Iterator[Outcome]:
        slices = [devices for pool in pools for devices in pool.slices]
        subrequests = [subrequest for request in self.requests for subrequest in request]
        self.tick()
        met = [
            (subrequest, device)
            for subrequest in subrequests
            for device in itertools.chain(*slices)
            if subrequest.verdict(device) is not False
            and (subrequest.is_admin or subrequest.count is None or device.id not in self.taken)
        ]
        can_abort = any(
            subrequest.verdict(device) is not True
            or (subrequest.count is None and subrequest.constraints)
            for subrequest, device in met
        )
        shortages = [self._shortage(request, slices) for request in self.requests]
        has_late_all = any(
            not subrequest.count for request in self.requests for subrequest in request[1:]
        )
        if not (can_abort or has_late_all) and (
            short := next((s for s in shortages if s.missing), None)
        ):
            yield short
            return

        can_leak = any(
            device.consumes and (subrequest.constraints or subrequest.untolerated(device))
            for subrequest, device in met
        )
        of_interest = {device for _, device in met}
        slices = [devices for devices in slices if not of_interest.isdisjoint(devices)]
        # If each pick leaves the others as they are, only the set of slices so far matters.
        counters = [counter for device in of_interest for counter in device.consumes]
        is_plain = len(subrequests) == 1 and not (can_abort or subrequests[0].constraints)
        is_plain &= len(counters) == len(set(counters))
        sound = self._in_each_order([], slices, shortages, False, set() if is_plain else None)
        first = next(sound)
        self._check_capacity_fault(first, slices)
        is_short = isinstance(first, Shortage)
        # A search that has tried everything would end the same in any order.
        more = () if is_short or not (every_allocation or can_abort) else sound
        if not (has_late_all or (can_leak and not is_short)):
            yield from itertools.chain([first], more)
            return

        # Unless the release is known to have the faults, either search could be the scheduler's.
        faulty = set(self._in_each_order([], slices, shortages, True, None))
        differs = any(
            x != first if every_allocation else type(x) is not type(first) for x in faulty
        )
        if differs and is_faulty(self.version()):
            for each in faulty:
                by_fault = isinstance(first, frozenset)
                yield each._replace(by_fault=by_fault) if isinstance(each, Shortage) else each
        else:
            yield from itertools.chain([first], more, faulty)

    def _check_capacity_fault(self, outcome: Outcome, slices: _Slices) -> None:
        """1.34 also holds a request to the capacity of a slice's first device (#133705)."""
        for subrequest, device in outcome if isinstance(outcome, frozenset) else ():
            is_affected = any(
                device in rest and (subrequest.capacity or first.is_shareable)
                for first, *rest in slices
            )
            if is_affected and self.version().startswith("v1.34."):
                raise Uncertain(DeviceDoubt.CAPACITY_FAULT(request=subrequest.label))

    def _in_each_order(
        self,
        first: _Slices,
        rest: _Slices,
        shortages: list[Shortage],
        faulty: bool,
        seen: set[Hashable] | None,
    ) -> Iterator[Outcome]:
        devices = list(itertools.chain(*first, *rest))
        search = Search(self.requests, devices, self.taken, self.tick, faulty=faulty)
        try:
            outcome = (
                frozenset(search.picks) if search.run() else shortages[search.furthest_request]
            )
        except Aborted as error:
            outcome = error
        yield outcome

        decisive = {search.stopped_at, *(p.device for p in search.picks if p.subrequest.count)}
        if search.met_fault:
            decisive |= search.visited
        if len(rest) < 2 or decisive.isdisjoint(itertools.chain(*rest)):
            return
        # The slices of a pool come one after another.
        same_pool = [each for each in rest if first and each[0].id[:2] == first[-1][0].id[:2]]
        for following in same_pool or rest:
            if seen is not None:
                if (key := (frozenset(each[0] for each in first), following[0])) in seen:
                    continue
                seen.add(key)
            others = [each for each in rest if each is not following]
            yield from self._in_each_order([*first, following], others, shortages, faulty, seen)

    def _shortage(self, request: Request, slices: _Slices) -> Shortage:
        """Count for the alternative that comes nearest."""
        counts: list[Shortage] = []
        for subrequest in request:
            matching = [d for d in itertools.chain(*slices) if subrequest.verdict(d) is True]
            unused = [
                subrequest.untolerated(device)
                for device in matching
                if (subrequest.is_admin or device.id not in self.taken)
                and has_room(device, self.taken, {})
                and has_capacity(Pick(subrequest, device), self.taken)
            ]
            free = unused.count([])
            is_tainted = free < (subrequest.count or len(matching)) <= len(unused)
            taint = next(filter(None, unused))[0]["key"] if is_tainted else ""
            counts.append(Shortage(subrequest, len(matching), free, taint))
        return min(counts, key=lambda count: (count.missing, not count.matching))
