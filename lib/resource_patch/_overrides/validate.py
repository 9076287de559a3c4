"""Hold a patch to the schema: every field is known, and every value has its field's type."""

from __future__ import annotations

import re
from typing import Any, NoReturn

from .._desired.model import Override
from .._errors import Refusal
from .._kube.objects import Obj
from .._quantity import Quantity
from .._text import STATUS_WIDTH, nearest, quote
from .paths import Path, is_list, is_map, show
from .schema import CONTAINER, TEMPLATE, Field
from .strategic_merge import DIRECTIVE, RETAIN_KEYS

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXPECTED = {
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number in plain decimal",
    "quantity": "a quantity such as 1Gi",
    "port": "a port's number or name",
}


def conform(override: Override) -> Override:
    """Return the override with typed values, or raise `Refusal` naming the field at fault."""
    root = TEMPLATE if override.container is None else CONTAINER
    return override._replace(patch=_Checker(override).check(override.patch, root, ()))


class _Checker:
    def __init__(self, override: Override) -> None:
        self._override = override

    def check(self, value: Any, field: Field, path: Path) -> Any:
        if value is None:
            return None
        if field.shape == "list":
            return self._list(value, field, path)
        if field.shape == "map" or field.members:
            return self._map(value, field, path)
        typed = as_type(value, field.type, self._override.from_config)
        if typed is None:
            self._mistyped(value, _EXPECTED[field.type], path)
        return typed

    def _map(self, value: Any, field: Field, path: Path) -> Obj:
        if not is_map(value):
            self._mistyped(value, "a mapping", path)
        checked: Obj = {}
        for key, member in value.items():
            if key.startswith("$"):
                checked[key] = self._directive(key, value, (*path, key))
            elif field.shape == "map" or key in field.members:
                checked[key] = self.check(member, field.member(key), (*path, key))
            else:
                self._refuse_at("unknown field {}", (*path, key), self._hint(key, field, path))
        return checked

    def _list(self, value: Any, field: Field, path: Path) -> list[Any]:
        if not is_list(value):
            self._mistyped(value, "a list", path)
        entries: list[Any] = []
        seen: set[tuple[Any, ...]] = set()
        for index, item in enumerate(value):
            here = (*path, index)
            if item == {DIRECTIVE: "replace"}:
                entries.append(item)
                continue
            if item is None:
                self._refuse(f"{show(here)} is empty", "remove it")
            entry = self.check(item, field.entry, here)
            entries.append(entry)
            directive = entry.get(DIRECTIVE) if is_map(entry) else None
            if directive == "replace":
                self._refuse(f"$patch: replace in {show(here)}", "give it an entry of its own")
            if directive and not field.merge_key:
                self._refuse(f"{show(path)} is replaced whole", "list the entries to keep")
            # Any other key may come from an earlier patch.
            for key in [field.merge_key] if field.merge_key else field.apply_keys:
                if entry.get(key) in (None, ""):
                    self._refuse(f"{show(here)} has no {key}", "add it")
            if field.apply_keys and not directive:
                identity = tuple(entry.get(key) for key in field.apply_keys)
                if identity in seen:
                    self._refuse(f"{show(path)} lists {quote(identity[0])} twice", "keep one")
                seen.add(identity)
        return entries

    def _directive(self, key: str, patch: Obj, path: Path) -> Any:
        value = patch[key]
        if key == DIRECTIVE:
            if value not in ("replace", "delete"):
                self._mistyped(value, "replace or delete", path)
        elif key == RETAIN_KEYS:
            keys = [name for name in patch if patch[name] is not None and not name.startswith("$")]
            names = value if is_list(value) else [None]
            if not all(isinstance(name, str) for name in names) or not set(keys) <= set(names):
                self._refuse(f"{show(path)} must list every field beside it")
        else:
            self._refuse(f"unsupported directive {show(path)}", "use $patch or $retainKeys")
        return value

    def _hint(self, key: str, field: Field, path: Path) -> str:
        if "\\n" in key:
            return "use real line breaks, or JSON"
        if "." in key and key.partition(".")[0] in field.members:
            return "a key with dots is one key, so nest the fields"
        if not path and self._override.container is not None:
            if key in TEMPLATE.members or key in TEMPLATE.member("spec").members:
                return "it belongs in the pod's overrides"
        elif key in ("template", "apiVersion", "kind") and path in ((), ("spec",)):
            return "start at the pod template's metadata or spec"
        if close := nearest(key, field.members, cutoff=0.8):
            return f"did you mean {close}?"
        for name, below in field.members.items():
            if key in below.members:
                return f"it belongs under {name}"
        if not path:
            for name, below in field.members.items():
                if close := nearest(key, below.members, cutoff=0.8):
                    return f"did you mean {name}: {{{close}: ...}}?"
        if path[-1:] == ("securityContext",):
            if key in CONTAINER.member("securityContext").members:
                return "it belongs in a container's overrides"
            if key in TEMPLATE.member("spec").member("securityContext").members:
                return "it belongs in the pod's overrides"
        close = nearest(key, field.members, cutoff=0.5)
        return f"did you mean {close}?" if close else "check its spelling and indentation"

    def _mistyped(self, value: object, expected: str, path: Path) -> NoReturn:
        found = "a mapping" if is_map(value) else "a list" if is_list(value) else quote(value)
        # An annotation often holds JSON.
        quotable = isinstance(value, int | float) or path[-2:-1] == ("annotations",)
        way_out = "quote it" if quotable and expected == "text" else f"give {expected}"
        self._refuse_at(f"{{}} is {found}", path, way_out)

    def _refuse_at(self, cause: str, path: Path, way_out: str) -> NoReturn:
        """Put the path in place of the first `{}`, and shorten its start rather than the rest."""
        room = STATUS_WIDTH - len(f"{self._override.source}: {cause}; {way_out}") + len("{}")
        self._refuse(cause.replace("{}", show(path, room), 1), way_out)

    def _refuse(self, cause: str, way_out: str = "") -> NoReturn:
        raise Refusal(f"{self._override.source}: {cause}", way_out)


def as_type(value: object, kind: str, as_typed: bool) -> Any:
    """Return a scalar as its field's type, or None. Text that a person typed has no type yet."""
    if not isinstance(value, str | int | float):
        return None
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if kind == "quantity":
        try:
            return str(Quantity(text))
        except ValueError:
            return None
    if kind == "boolean":
        return _TRUTHS.get(text.lower()) if as_typed or isinstance(value, bool) else None
    may_be_number = kind != "string" and (as_typed or not isinstance(value, str))
    if may_be_number and (whole := re.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0)?", text)):
        return int(whole[1])
    return text if kind != "integer" and (as_typed or isinstance(value, str)) else None
