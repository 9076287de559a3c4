"""Pod and container overrides: strategic merge patches that are checked and can be undone."""

from typing import NamedTuple

from .._kube.objects import Json


class Override(NamedTuple):
    """One strategic merge patch."""

    source: str
    """The config option or `Spec` key that it came from, for messages."""
    container: str | None
    """The container that it patches, or None for the pod template."""
    patch: Json
    from_config: bool = False
