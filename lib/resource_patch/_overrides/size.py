"""Keep overrides small enough to record, since one that is not could never be changed again.

A StatefulSet's annotations share 256 KiB. They hold our share of the template up to twice, beside
32 KiB of config.
"""

from __future__ import annotations

from collections.abc import Iterator

from .. import _stored
from .._reasons import Reason
from .._reasons.overrides import NotAllowed
from .leaves import NODE_SELECTOR, Leaves, assemble
from .paths import Path, is_within, show

MAX_BYTES = 64 * 1024
MAX_AMOUNT_BYTES = 8 * 1024
"""Requests and limits come on top, and the record of a resize holds them twice more."""
MAX_STEP_BYTES = 8 * 1024
"""What one change may write where the template is over `MAX_BYTES` already."""


def stored_size(value: object) -> int:
    """Return how many bytes of an annotation a JSON value takes."""
    return len(_stored.dump(value).encode())


def faults(wanted: Leaves, present: Leaves) -> Iterator[tuple[Path, Reason]]:
    """Yield the largest new value, if the overrides that we are to own are too large."""
    total = _total(wanted)
    written = {path: value for path, value in wanted.items() if present.get(path) != value}
    if total <= MAX_BYTES or not written:
        return
    was_too_large = _total(present) > MAX_BYTES
    if was_too_large and _total(written) <= MAX_STEP_BYTES:
        return
    path = max(written, key=lambda path: stored_size(written[path]))
    yield path, NotAllowed.TOO_LARGE(size=total, limit=MAX_BYTES, field=show(path))


def _total(leaves: Leaves) -> int:
    """Keys of `nodeSelector` count twice, as the record of which are ours repeats them."""
    keys = {path[-1]: value for path, value in leaves.items() if is_within(path, NODE_SELECTOR)}
    return stored_size(assemble(leaves)) + (stored_size(keys) if keys else 0)
