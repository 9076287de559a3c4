"""The API server's error replies."""

from __future__ import annotations

from collections.abc import Sequence

from .._kube.objects import Json


class ApiRefusal(Exception):
    """Becomes a reply with a Status object."""

    def __init__(self, code: int, message: str, causes: Sequence[Json] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.status: Json = {"kind": "Status", "message": message, "details": {"causes": causes}}
