"""Write the tables of docs/reference/statuses.md from the codes in `resource_patch._reasons`.

Run `python -m tests.status_reference`. The page marks where each module's table goes.
"""

import ast
import importlib
import inspect
import itertools
import pkgutil
import re
import string

from resource_patch import _reasons
from tests.staging import ROOT

PAGE = ROOT / "docs/reference/statuses.md"
MODULES = {
    each.name: importlib.import_module(f"{_reasons.__name__}.{each.name}")
    for each in pkgutil.iter_modules(_reasons.__path__)
}
_TABLE = re.compile(r"(<!-- codes: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def kinds_in(module):
    """The `Code` enums that a module defines."""
    classes = (each for each in vars(module).values() if isinstance(each, type(_reasons.Code)))
    return [each for each in classes if each.__module__ == module.__name__]


def updated(page):
    """Return the page with every table written anew."""
    placed = [name for match in _TABLE.finditer(page) for name in match[2].split()]
    assert MODULES.keys() <= set(placed), "name each module in a `<!-- codes: ... -->` mark"
    return _TABLE.sub(lambda match: match[1] + _table(match[2].split()) + match[3], page)


def _table(names):
    modules = [MODULES[name] for name in names if name in MODULES]
    rows = [row for module in modules for kind in kinds_in(module) for row in _rows(kind)]
    return "\n".join(["", "| Message | Meaning |", "|---|---|", *rows, "", ""])


def _rows(kind):
    """One row for the codes that explain themselves, and one for each that has a docstring."""
    if kind.__name__.endswith("Advice"):
        return
    notes, meanings = _docstrings(kind), {}
    for code in kind:
        if shown := _shown(code.cause):
            meaning = notes.get(code.name) or kind.__doc__
            meanings.setdefault(" ".join(meaning.split()), {})[f"`{shown}`"] = None
    for meaning, causes in meanings.items():
        yield f"| {', '.join(causes)} | {meaning.removesuffix('.')} |"


def _shown(cause):
    """The words to search for; blank for a code that only joins others."""
    parts = string.Formatter().parse(cause)
    text = "".join(fixed + "…" * bool(field) for fixed, field, _, _ in parts)
    text = re.sub(r"…( …)+", "…", text).strip("… :,").replace("|", r"\|")
    return text if len(re.findall(r"[A-Za-z]{2,}", text)) > 1 else ""


def _docstrings(kind):
    body = ast.parse(inspect.getsource(kind)).body[0].body
    return {
        member.targets[0].id: below.value.value
        for member, below in itertools.pairwise(body)
        if isinstance(member, ast.Assign) and isinstance(below, ast.Expr)
    }


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
