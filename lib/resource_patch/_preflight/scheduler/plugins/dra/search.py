"""The scheduler's depth-first search for devices, in one given order of the slices."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from decimal import Decimal
from typing import NamedTuple

from ....._reasons.dra import DeviceClaim, DeviceDoubt
from ....finding import Aborted, Uncertain
from . import capacity
from .claims import Request, Subrequest
from .inventory import Counter, Device, Held

MAX_DEVICES = 32
"""What one claim can hold."""
SCHEDULER_STEPS = 1_000_000
"""How many devices the scheduler surely gets to look at in the 10 s that it gives a node."""

_Bound = dict[tuple[str, int], str]
"""The value that each `matchAttribute` of each claim has settled on."""


class Pick(NamedTuple):
    """A device given to a request."""

    subrequest: Subrequest
    device: Device

    def held(self, owner: object) -> Held:
        """Return what is taken from then on. `owner` tells like shares of one device apart."""
        subrequest, device = self
        if device.is_shareable:
            return capacity.Share(device.id, (owner, subrequest), subrequest.consumption(device))
        return device.id


def is_faulty(version: str) -> bool:
    """Report whether a release surely has the faults that `Search` lists; later ones may."""
    return bool(re.match(r"v1\.34\.[0-3](?![0-9])", version))


def has_room(device: Device, taken: Set[Held], drawn: dict[Counter, Decimal]) -> bool:
    """Report whether the counters that a device consumes can spare its share."""
    return all(
        sum(n for other, n in counter.consumers.items() if other in taken)
        + drawn.get(counter, 0)
        + amount
        <= counter.total
        for counter, amount in device.consumes.items()
    )


def has_capacity(pick: Pick, taken: Set[Held], picks: Sequence[Pick] = ()) -> bool:
    """Report whether a device that can be shared has room for one more share."""
    device = pick.device
    if not device.is_shareable:
        return True
    shares = [
        x.consumption for x in taken if isinstance(x, capacity.Share) and x.device == device.id
    ]
    shares += (
        subrequest.consumption(device) for subrequest, picked in (*picks, pick) if picked is device
    )
    return capacity.holds(device.spec, shares)


class Search:
    """One run. It takes the first answer, as the scheduler does, and undoes choices to find it.

    With `faulty`, it shares the faults of Kubernetes 1.34:

    - A partition that is turned down for a taint or a constraint goes on consuming its counters.
    - A later alternative that asks for `All` gets one device; the first alternative gets the rest.
    - If the first two alternatives both ask for `All`, the first one's selectors serve for both.
    """

    def __init__(
        self,
        requests: Sequence[Request],
        devices: Sequence[Device],
        taken: Set[Held],
        tick: Callable[[], None],
        *,
        faulty: bool = False,
    ) -> None:
        self.picks: list[Pick] = []
        self.stopped_at: Device | None = None
        self.visited: set[Device] = set()
        self.furthest_request = 0
        self.met_fault = False
        self._requests = requests
        self._devices = devices
        self._taken = taken
        self._tick = tick
        self._faulty = faulty
        self._drawn: dict[Counter, Decimal] = {}
        self._steps = 0
        self._dead_ends: dict[Hashable, int] = {}
        self._kinds: dict[Device, int] = {}
        self._kind_numbers: dict[Hashable, int] = {}

    def run(self) -> bool:
        """Report whether every request can be served; `picks` then says how.

        Raises:
            Aborted: if the search meets an error that would stop the scheduler.
            Uncertain: if it meets something that we cannot predict.
        """
        try:
            found = self._serve_request(0, {})
        except RecursionError:
            raise Uncertain(DeviceDoubt.TOO_DEEP()) from None
        if found and self._steps > SCHEDULER_STEPS:
            raise Uncertain(DeviceDoubt.SCHEDULER_TIMEOUT())
        return found

    def _serve_request(self, index: int, bound: _Bound) -> bool:
        if index == len(self._requests):
            return True
        self.furthest_request = max(self.furthest_request, index)
        return any(self._serve(index, subrequest, 0, bound) for subrequest in self._requests[index])

    def _serve(self, index: int, subrequest: Subrequest, done: int, bound: _Bound) -> bool:
        everything = None if subrequest.count else self._all_for(self._requests[index], subrequest)
        if everything == []:
            return False
        left = (subrequest.count or len(everything or ())) - done
        if left <= 0:
            return self._serve_request(index + 1, bound)
        held = sorted(
            (each.claim, self._kind(device), each.name * device.is_shareable)
            for each, device in self.picks
        )
        if left + sum(claim == subrequest.claim for claim, *_ in held) > MAX_DEVICES:
            return False
        # The scheduler tries like devices in every order. We only count what that would cost it.
        place = (subrequest, left, tuple(held), frozenset(bound.items()))
        if place in self._dead_ends:
            self._steps += self._dead_ends[place]
            return False
        self._tick()
        steps_before = self._steps
        self._steps += 1 if everything else len(self._devices)

        following = self._requests[index][0] if everything and self._faulty else subrequest
        self.met_fault |= following is not subrequest
        if everything and self._faulty:
            self.visited.update(everything)
        for device in self._candidates(
            subrequest, everything[done : done + 1] if everything else None
        ):
            tainted = bool(subrequest.untolerated(device))
            narrowed = None if tainted else _bind(subrequest, device, bound)
            if narrowed is None:
                if everything and not tainted:
                    raise Aborted(DeviceClaim.ALL_UNMATCHED(request=subrequest.label))
                if self._faulty and device.consumes:
                    self.met_fault = True
                    self._draw(device, 1)
                continue
            self.picks.append(Pick(subrequest, device))
            self._draw(device, 1)
            if self._serve(index, following, done + 1, narrowed):
                return True
            self._draw(device, -1)
            self.picks.pop()

        if not self._faulty and not everything:
            self._dead_ends[place] = self._steps - steps_before
        return False

    def _all_for(self, request: Request, subrequest: Subrequest) -> list[Device]:
        if self._faulty and request[1:2] == [subrequest] and not request[0].count:
            subrequest = request[0]
        return [device for device in self._devices if subrequest.verdict(device) is True]

    def _candidates(self, subrequest: Subrequest, given: list[Device] | None) -> Iterator[Device]:
        # Admin access shares a device with everything but its own claim.
        picked = {
            pick.device.id
            for pick in self.picks
            if (not subrequest.is_admin or pick.subrequest.claim == subrequest.claim)
            and not pick.device.is_shareable
        }
        for device in given or self._devices:
            if device.id in picked or (device.id in self._taken and not subrequest.is_admin):
                continue
            verdict = bool(given) or subrequest.verdict(device)
            if isinstance(verdict, Exception):
                self.stopped_at = device
                raise verdict
            if (
                verdict
                and has_room(device, self._taken, self._drawn)
                and has_capacity(Pick(subrequest, device), self._taken, self.picks)
            ):
                self.visited.add(device)
                yield device

    def _draw(self, device: Device, sign: int) -> None:
        for counter, amount in device.consumes.items():
            self._drawn[counter] = self._drawn.get(counter, 0) + sign * amount

    def _kind(self, device: Device) -> int:
        """Give the same number to devices that no request can tell apart."""
        if device not in self._kinds:
            traits = [
                (
                    subrequest.verdict(device),
                    bool(subrequest.untolerated(device)),
                    *(device.attribute(name) for _, name in subrequest.constraints),
                )
                for request in self._requests
                for subrequest in request
            ]
            kind = (
                device.is_shareable and device,
                device.id in self._taken,
                frozenset(device.consumes.items()),
                *traits,
            )
            self._kinds[device] = self._kind_numbers.setdefault(kind, len(self._kind_numbers))
        return self._kinds[device]


def _bind(subrequest: Subrequest, device: Device, bound: _Bound) -> _Bound | None:
    narrowed = dict(bound)
    for index, attribute in subrequest.constraints:
        value = device.attribute(attribute)
        if value is None or narrowed.setdefault((subrequest.claim, index), value) != value:
            return None
    return narrowed
