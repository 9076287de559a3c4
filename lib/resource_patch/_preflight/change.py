"""The question that the pre-flight is asked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._kube.objects import Obj, Slot, dig


class Change(NamedTuple):
    """A new pod template for a live StatefulSet."""

    statefulset: Obj
    pods: Sequence[Obj]
    template: Obj
    """The new template, as the server would store it."""
    options: Mapping[Slot, str] = {}
    """The config option through which the operator sets each amount."""
    replicas: int | None = None
    """For a what-if, the number of units in all."""

    @property
    def namespace(self) -> str:
        """The StatefulSet's namespace."""
        return self.statefulset["metadata"]["namespace"]

    @property
    def live_template(self) -> Obj:
        """The template that is to be replaced."""
        return self.statefulset["spec"]["template"]

    @property
    def ordinals(self) -> range:
        """The units that there will be."""
        spec = self.statefulset["spec"]
        first = dig(spec, "ordinals", "start", default=0)
        count = spec.get("replicas", 1) if self.replicas is None else self.replicas
        return range(first, first + count)
