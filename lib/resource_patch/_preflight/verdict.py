"""The pre-flight's answer."""

from __future__ import annotations

import dataclasses
import enum
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .._kube.units import count, for_people, from_count
from .._quantity import Quantity
from .._reasons import Reason
from .._text import printable

if TYPE_CHECKING:
    from .._kube import types as k8s
    from .finding import Finding


class Answer(str, enum.Enum):
    """Whether the new pods would be admitted and scheduled."""

    FITS = "fits"
    DOES_NOT_FIT = "does not fit"
    COULD_NOT_TELL = "could not tell"


@dataclasses.dataclass(frozen=True)
class Shortfall:
    """One resource of which a node has too little for the whole pod."""

    resource: str
    needed: Quantity
    free: Quantity
    allocatable: Quantity

    @classmethod
    def of(cls, resource: str, needed: int, free: int, allocatable: int) -> Shortfall:
        """Build one from amounts in the scheduler's units."""
        return cls(resource, *(from_count(resource, n) for n in (needed, free, allocatable)))

    def __str__(self) -> str:
        counts = [count(self.resource, each) for each in (self.needed, self.free, self.allocatable)]
        needed = for_people(self.resource, counts[0], unlike=counts[1])
        free = for_people(self.resource, counts[1])
        allocatable = for_people(self.resource, counts[2], unlike=counts[1])
        return f"{self.resource}: needs {needed}, {free} of {allocatable} is free"


@dataclasses.dataclass(frozen=True)
class NearestMiss:
    """The node that came closest to taking a pod, and all that stood in the way."""

    node: str
    causes: tuple[str, ...]
    shortfalls: tuple[Shortfall, ...] = ()


@dataclasses.dataclass(frozen=True)
class ReplicaVerdict:
    """Which nodes could take one replica at its step of the rollout."""

    pod: str
    feasible: int = 0
    """How many nodes would take it."""
    uncertain: int = 0
    """How many nodes might: their pods were not read, or a rule could not tell."""
    rejected: Mapping[str, int] = dataclasses.field(default_factory=dict[str, int])
    """How many nodes each rule rejected; a node counts under the first that it fails."""
    nearest_miss: NearestMiss | None = None


@dataclasses.dataclass(frozen=True)
class Largest:
    """The largest amount that would fit, instead of the one that was asked for."""

    container: str
    side: str
    """`requests` or `limits`."""
    resource: str
    amount: Quantity
    option: str | None = None
    """The config option that sets it."""
    exact: bool = True
    """If false, the amount is only a ceiling, because other pods were not counted."""

    def __str__(self) -> str:
        name = self.option or f"{self.container} {self.resource} {self.side[:-1]}"
        amount = for_people(self.resource, count(self.resource, self.amount))
        return f"{name} {'' if self.exact else 'at most '}{amount}"


@dataclasses.dataclass(frozen=True)
class Move:
    """One pod landing on one node."""

    namespace: str
    pod: str
    node: str
    waiting: bool = False
    """Whether it is a pod that was already waiting for a node, rather than a new one of ours."""


@dataclasses.dataclass(frozen=True)
class Verdict:
    """The pre-flight's answer on a change, with its reasons."""

    answer: Answer
    """Whether the change fits, does not fit, or could not be checked."""
    message: str = ""
    """One line that fits `juju status`: the cause, then the way out."""
    details: tuple[str, ...] = ()
    """Every finding in full, including those that the message has no room for."""
    replicas: tuple[ReplicaVerdict, ...] = ()
    """The replicas in the rollout's order, up to the first that finds no node."""
    largest: tuple[Largest, ...] = ()
    """Amounts with which every replica would fit, if all of them were set."""
    stranded: str | None = None
    """The pod that would find no node."""
    placement: tuple[Move, ...] = ()
    """The scheduler's choices, in order, that leave the stranded pod with no node."""
    reason: Reason | None = dataclasses.field(default=None, compare=False, repr=False)
    """The message as data."""
    findings: tuple[Finding, ...] = dataclasses.field(default=(), compare=False, repr=False)
    """The details as data. The one that the message is about comes first."""
    free_pod_slots: Mapping[str, int] = dataclasses.field(
        default_factory=dict[str, int], compare=False, repr=False
    )
    """How many more pods each of our pods' nodes takes, where the check has counted them."""
    admitted: k8s.Pod | None = dataclasses.field(default=None, compare=False, repr=False)
    """The new pod as the server would admit it, unless that is only a forecast."""

    @classmethod
    def of(cls, answer: Answer, reason: Reason, details: tuple[str, ...] = ()) -> Verdict:
        """Build a verdict whose message is this reason's."""
        return cls(answer, reason.line(), details, reason=reason)

    @property
    def fits(self) -> bool:
        """Whether the answer is "fits". It is false for "could not tell"."""
        return self.answer is Answer.FITS

    def report(self) -> str:
        """Return the whole verdict as lines of printable text."""
        headline = f"{self.answer.value}: {self.message}" if self.message else self.answer.value
        body = ("  " * depth + printable(line) for depth, line in self._lines())
        return "\n".join((printable(headline), *body))

    def as_dict(self) -> dict[str, Any]:
        """Return the whole verdict as JSON values."""
        hidden = dict.fromkeys(each.name for each in dataclasses.fields(self) if not each.repr)
        whole = dataclasses.asdict(dataclasses.replace(self, **hidden))
        fields = {name: value for name, value in whole.items() if name not in hidden}
        return json.loads(json.dumps(fields, default=str))

    def _lines(self) -> Iterator[tuple[int, str]]:
        yield from ((1, line) for line in self.details)
        for replica in self.replicas:
            tally = [f"{replica.feasible} feasible"]
            tally += [f"{replica.uncertain} uncertain"] if replica.uncertain else []
            for rule, nodes in replica.rejected.items():
                tally.append(f"{nodes} rejected: {'not enough ' * (rule == 'resources')}{rule}")
            yield 1, f"nodes for {replica.pod}: {', '.join(tally)}"
            if miss := replica.nearest_miss:
                yield 2, f"nearest miss, {miss.node}: {'; '.join(miss.causes)}"
                yield from ((3, str(shortfall)) for shortfall in miss.shortfalls)
        if self.placement:
            moves = ", then ".join(
                f"{f'waiting pod {move.namespace}/' * move.waiting}{move.pod} lands on {move.node}"
                for move in self.placement
            )
            yield 1, f"{self.stranded} is stranded if {moves}"
        if self.largest:
            yield 1, f"largest that fits: {', '.join(dict.fromkeys(map(str, self.largest)))}"
