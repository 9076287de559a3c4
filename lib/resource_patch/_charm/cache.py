"""The answer of the last hook that found everything settled. A quiet hook needs no other."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from typing import NamedTuple

from .. import _stored
from .._kube import connection
from .._kube.amounts import StoredAmounts
from .._kube.objects import Slot
from .._quantity import Quantity
from .._spec.model import Desired

_KEY = "settled"


class Settled(NamedTuple):
    """What held when a hook last read the cluster."""

    values: str
    """A digest of what the charm asked for."""
    pod_uid: str
    """Juju may keep ops' storage for the next pod."""
    in_force: StoredAmounts


def read(notes: Mapping[str, str], desired: Desired) -> Settled | None:
    """Return the cache, unless it is damaged or was written for other values or another pod."""
    settled = _stored.read(Settled, _stored.parse(str(notes.get(_KEY))))
    key = settled and (settled.values, settled.pod_uid)
    return settled if key and key == (desired.fingerprint(), connection.pod_uid()) else None


def write(
    notes: MutableMapping[str, str], desired: Desired, in_force: Mapping[Slot, Quantity]
) -> None:
    """Let later hooks answer from these amounts."""
    settled = Settled(desired.fingerprint(), connection.pod_uid() or "", in_force)
    notes[_KEY] = _stored.dump(_stored.encode(settled))


def clear(notes: MutableMapping[str, str]) -> None:
    """Make later hooks read the cluster."""
    notes.pop(_KEY, None)
