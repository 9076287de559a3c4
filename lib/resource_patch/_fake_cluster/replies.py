"""The API server's way of saying no."""

from __future__ import annotations

from collections.abc import Sequence

from .._kube.objects import Obj


class ApiRefusal(Exception):
    """Becomes a reply with a Status object."""

    def __init__(self, code: int, message: str, causes: Sequence[Obj] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.status: Obj = {"kind": "Status", "message": message, "details": {"causes": causes}}
