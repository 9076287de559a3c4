"""The namespace's quotas and limit ranges, each read once and only when asked for."""

from __future__ import annotations

from ..._errors import Forbidden
from ..._kube.client import Api, path
from ..._kube.objects import Obj


class NamespaceLimits:
    """What we may not read comes back empty, and is noted in `denials`."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self._namespace = namespace
        self._lists: dict[str, list[Obj]] = {}
        self.denials: dict[str, Forbidden] = {}

    def quotas(self) -> list[Obj]:
        """Return the ResourceQuotas."""
        return self._list("resourcequotas")

    def limit_ranges(self) -> list[Obj]:
        """Return the LimitRanges."""
        return self._list("limitranges")

    def _list(self, plural: str) -> list[Obj]:
        if plural not in self._lists:
            try:
                items = list(self._api.items(path("v1", plural, namespace=self._namespace)))
            except Forbidden as error:
                self.denials[plural], items = error, []
            self._lists[plural] = items
        return self._lists[plural]
