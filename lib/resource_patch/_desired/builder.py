"""Build a `Desired` from defaults, typed amounts and overrides. Config and `Spec` share this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from .._errors import Refusal
from .._kube.objects import SIDES, Obj, Side, Slot
from .._kube.resources import check_pairs, needs_equal_limit, read_name
from .._quantity import Quantity
from .._text import quote
from .model import Desired, Override, RestartPolicy, Settings, read_choice
from .parse_amount import read_amount

if TYPE_CHECKING:
    from .._overrides.policy import OverridePolicy


class Builder:
    """A wish in the making. Of two values for one slot, the later wins."""

    def __init__(self, containers: Iterable[str], policy: OverridePolicy | None) -> None:
        self._policy = policy
        self._containers = tuple(containers)
        self._amounts: dict[Slot, Quantity] = {}
        self._defaults: set[Slot] = set()
        self._labels: dict[Slot, str] = {}
        self._options: dict[Slot, str] = {}
        self._overrides: list[Override] = []
        self._resize_policy: dict[str, dict[str, RestartPolicy]] = {}

    def set_defaults(self, container: str, side: Side, amounts: Mapping[str, object]) -> None:
        """Add the charm's own amounts, which give way to anything that an operator sets."""
        for name, typed in amounts.items():
            slot = Slot(container, side, read_name(name))
            self.set(slot, typed, f"the charm's default {slot.resource} {side[:-1]}")
            self._defaults.add(slot)

    def offer(self, slot: Slot, option: str) -> None:
        """Note a config option through which an operator could set a slot."""
        self._options.setdefault(slot, option)

    def set(self, slot: Slot, typed: object, label: str, option: str | None = None) -> None:
        """Set one amount, unless `typed` is unset. Messages call it `label`."""
        amount = read_amount(slot.resource, typed, label)
        if amount is None:
            return
        self._amounts[slot], self._labels[slot] = amount, label
        self._defaults.discard(slot)
        if option:
            self._options[slot] = option

    def add_override(self, override: Override) -> None:
        """Add a patch. Its requests and limits become amounts like any others."""
        if override.container is not None and "resources" in override.patch:
            override = override._replace(patch=self._lift_amounts(override.container, override))
        if override.patch:
            self._overrides.append(override)

    def set_resize_policy(self, container: str, policy: Mapping[str, object]) -> None:
        """Say whether resizing cpu, or memory, restarts the container."""
        for name, typed in policy.items():
            resource = read_choice("resize_policy resource", name, ("cpu", "memory"))
            restart = read_choice("resize_policy", typed, ("NotRequired", "RestartContainer"))
            if restart == "RestartContainer":  # The other is what Kubernetes does anyway.
                self._resize_policy.setdefault(container, {})[resource] = "RestartContainer"

    def check_bounds(
        self, container: str, least: Mapping[str, object], most: Mapping[str, object]
    ) -> None:
        """Raise `Refusal` if an amount set so far is outside the author's bounds."""
        for bounds, key in ((least, "min_allowed"), (most, "max_allowed")):
            for name, typed in bounds.items():
                resource = read_name(name)
                bound = read_amount(resource, typed, f"the charm's {key} {resource}")
                for side in reversed(SIDES):
                    if bound is not None:
                        self._check_bound(Slot(container, side, resource), bound, key)

    def finish(self, settings: Settings) -> Desired:
        """Return the wish, or raise `Refusal` if its amounts do not go together."""
        amounts = yield_defaults(self._amounts, self._defaults)
        check_pairs(amounts, self._labels)
        # `gpu=0` means none; writing the zero would cost a restart for nothing.
        amounts = {s: a for s, a in amounts.items() if a or not needs_equal_limit(s.resource)}
        options = dict(self._options)
        for limit in amounts.keys() & self._options.keys():
            request = limit._replace(side="requests")
            follows_limit = request not in self._amounts or request in self._defaults
            if follows_limit and amounts.get(request, amounts[limit]) == amounts[limit]:
                options[request] = options[limit]
        return Desired(
            containers=self._containers,
            amounts=amounts,
            defaults=frozenset(self._defaults),
            options=options,
            resize_policy=self._resize_policy,
            overrides=tuple(self._overrides),
            override_policy=self._policy,
            settings=settings,
        )

    def _check_bound(self, slot: Slot, bound: Quantity, key: str) -> None:
        amount = self._amounts.get(slot)
        if (
            amount is None
            and slot in self._labels
            and (key, slot.side) == ("max_allowed", "limits")
        ):
            raise Refusal(f"an override removes the {slot}", f"this charm's maximum is {bound}")
        if amount is None or slot in self._defaults:
            return
        typed = f"{self._labels[slot]} {amount}"
        if key == "min_allowed" and amount < bound:
            raise Refusal(f"{typed} is below this charm's minimum", f"set at least {bound}")
        if key == "max_allowed" and amount > bound:
            raise Refusal(f"{typed} is above this charm's maximum", f"set at most {bound}")
        if key == "max_allowed" and slot.side == "limits" and not amount and bound:
            raise Refusal(f"{typed} means no limit", f"set at most {bound}, this charm's maximum")

    def _lift_amounts(self, container: str, override: Override) -> Obj:
        """Take the amounts out of a container's patch, and return what is left of it."""
        patch, source = dict(override.patch), override.source
        if override.from_config and self._policy is not None:  # The author may have denied them.
            from .._overrides.allow_list import AllowList

            only_resources = override._replace(patch={"resources": patch["resources"]})
            AllowList(self._policy).check(only_resources)
        resources, stays = _merge_step(patch.pop("resources"), f"{source}: resources")
        for side in SIDES:
            given = resources.pop(side, {})
            amounts, amount_stays = _merge_step(given, f"{source}: resources.{side}")
            for slot in [slot for slot in self._amounts if slot[:2] == (container, side)]:
                if not (stays(side) and amount_stays(slot.resource)):
                    del self._amounts[slot]
            for name, typed in amounts.items():
                try:
                    slot = Slot(container, side, read_name(name))
                except Refusal as refusal:
                    raise refusal.within(source) from None
                self._amounts.pop(slot, None)
                option = source if override.from_config else None
                self.set(slot, typed, f"{source}: {slot.resource} {side[:-1]}", option)
        if not stays("claims"):
            resources.setdefault("claims", None)
        return {**patch, "resources": resources} if resources else patch


def yield_defaults(
    amounts: Mapping[Slot, Quantity], defaults: Iterable[Slot]
) -> dict[Slot, Quantity]:
    """Move each default that clashes with its partner: a request down, a limit up."""
    result = dict(amounts)
    # Requests go first, so that between two defaults the limit stands.
    for slot in sorted(result.keys() & set(defaults), key=lambda slot: SIDES.index(slot.side)):
        is_request = slot.side == "requests"
        partner = result.get(slot._replace(side="limits" if is_request else "requests"))
        if partner is None:
            continue
        if needs_equal_limit(slot.resource):
            result[slot] = partner
        else:
            result[slot] = (min if is_request else max)(result[slot], partner)
    return result


def _merge_step(value: Any, where: str) -> tuple[Obj, Callable[[str], bool]]:
    """Return a patch's map without its directives, and a test of which earlier keys stay."""
    if value is None:
        return {}, lambda _: False
    if not isinstance(value, dict):
        raise Refusal(f"{where} is {quote(value)}", "it must be a map")
    entries = dict(cast("Obj", value))
    directive = read_choice(
        f"{where}.$patch", entries.pop("$patch", "merge"), ("merge", "replace", "delete")
    )
    retained = entries.pop("$retainKeys", None)
    if retained is not None and not (
        isinstance(retained, list)
        and all(key in retained for key in entries if entries[key] is not None)
    ):
        raise Refusal(f"{where}.$retainKeys must list every field beside it")

    def stays(key: str) -> bool:
        return directive == "merge" and (retained is None or key in retained)

    return {} if directive == "delete" else entries, stays
