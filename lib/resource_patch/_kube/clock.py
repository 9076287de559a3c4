"""The API server's clock. It is the only one that counts, since a node's may be minutes off."""

from __future__ import annotations

import contextlib
import email.utils
import time


class ServerClock:
    """This machine's clock, corrected by as much as the `Date` of a reply proves it wrong."""

    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> float:
        """Return the time in Unix seconds."""
        return time.time() + self._offset

    def adjust(self, date: str | None, seconds_ago: float) -> None:
        """Take the `Date` of a reply to a request that was sent so long ago."""
        with contextlib.suppress(TypeError, ValueError):
            # The header is rounded down to a whole second.
            least = email.utils.parsedate_to_datetime(date or "").timestamp() - time.time()
            self._offset = min(max(self._offset, least), least + 1 + seconds_ago)
