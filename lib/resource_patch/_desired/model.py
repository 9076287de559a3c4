"""What a charm asks for, as plain values. `Spec`, the config and the drop-in all end up here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from .._errors import Refusal
from .._kube.objects import CHARM, Obj, Slot
from .._kube.units import count
from .._quantity import Quantity
from .._text import digest, quote

if TYPE_CHECKING:
    from .._overrides.policy import OverridePolicy

Mode = Literal["recreate", "in-place", "in-place-or-recreate"]
Policy = Literal["enforce", "strict", "warn", "off"]
RestartPolicy = Literal["NotRequired", "RestartContainer"]

MODES: tuple[Mode, ...] = ("recreate", "in-place", "in-place-or-recreate")
POLICIES: tuple[Policy, ...] = ("enforce", "strict", "warn", "off")

_Choice = TypeVar("_Choice", bound=str)


class Override(NamedTuple):
    """One strategic merge patch, with its requests and limits already taken out."""

    source: str
    """The config option or `Spec` key that it came from, for messages."""
    container: str | None
    """The container that it patches, or None for the pod template."""
    patch: Obj
    from_config: bool = False


class Settings(NamedTuple):
    """How a change is checked and made. Times are in seconds."""

    mode: Mode = "recreate"
    preflight: Policy = "enforce"
    preflight_timeout: float = 60
    shrink_by_restart: bool = False
    min_resize_interval: float = 0
    deferred_timeout: float = 300
    in_progress_timeout: float = 3600


class Desired(NamedTuple):
    """Everything that we are to own in the pod template; what it leaves out comes off."""

    containers: tuple[str, ...] = ()
    amounts: Mapping[Slot, Quantity] = {}
    defaults: frozenset[Slot] = frozenset()
    """The amounts that are only the charm's defaults; they give way to a Juju constraint."""
    options: Mapping[Slot, str] = {}
    """The config option through which an operator sets each amount, where there is one."""
    resize_policy: Mapping[str, Mapping[str, RestartPolicy]] = {}
    overrides: tuple[Override, ...] = ()
    override_policy: OverridePolicy | None = None
    settings: Settings = Settings()

    def is_empty(self) -> bool:
        """Report whether there is nothing to set."""
        return not (self.amounts or self.resize_policy or self.overrides)

    def fingerprint(self) -> str:
        """Return a digest that is the same for the same wish in any hook."""
        amounts = sorted((slot, count(slot.resource, a)) for slot, a in self.amounts.items())
        return digest([self.containers, amounts, self.resize_policy, self.overrides, self.settings])


def read_choice(label: str, typed: object, choices: Sequence[_Choice]) -> _Choice:
    """Return the choice that was typed, in whatever case and with whatever separators."""

    def letters(text: str) -> str:
        return "".join(c for c in text.lower() if c.isalnum())

    # YAML reads a bare `off` as false.
    text = "off" if typed is False else typed[:100] if isinstance(typed, str) else ""
    for choice in choices:
        if letters(choice) == letters(text):
            return choice
    raise Refusal(
        f"{label} {quote(typed)} is unknown", f"use {', '.join(choices[:-1])} or {choices[-1]}"
    )


def combine(wishes: Sequence[Desired]) -> Desired:
    """Join the wishes of a charm's instances, so that the template changes once."""
    containers = tuple(dict.fromkeys(name for desired in wishes for name in desired.containers))
    if CHARM in containers:
        raise Refusal("container 'charm' belongs to Juju", "size only workload containers")
    overrides: list[Override] = []
    for desired in wishes:
        # Two instances read the same `pod-overrides`.
        overrides += [override for override in desired.overrides if override not in overrides]
    default = Settings()._asdict()
    settings = _agreed(
        {key: value for key, value in desired.settings._asdict().items() if value != default[key]}
        for desired in wishes
    )
    policies = _agreed({"override_policy": w.override_policy} for w in wishes if w.override_policy)
    return Desired(
        containers=containers,
        amounts=_agreed(desired.amounts for desired in wishes),
        defaults=frozenset(slot for desired in wishes for slot in desired.defaults),
        options={slot: option for desired in wishes for slot, option in desired.options.items()},
        resize_policy=_agreed(desired.resize_policy for desired in wishes),
        overrides=tuple(overrides),
        override_policy=policies.get("override_policy"),
        settings=Settings(**settings),
    )


def _agreed(mappings: Iterable[Mapping[Any, Any]]) -> dict[Any, Any]:
    joined: dict[Any, Any] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            if joined.setdefault(key, value) != value:
                raise Refusal(f"the charm sets {key} twice, differently", "set it in one place")
    return joined
