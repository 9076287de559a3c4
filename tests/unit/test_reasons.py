"""The codes in `_reasons`: each is used, is given its facts, and is in the reference."""

import ast
import string

from resource_patch import _reasons
from tests import status_reference
from tests.staging import ROOT

MODULES = {"_reasons": _reasons, **status_reference.MODULES}
KINDS = [kind for module in MODULES.values() for kind in status_reference.kinds_in(module)]


def fields_of(code):
    parts = string.Formatter().parse(f"{code.cause} {code.way_out}")
    return {field for _, field, _, _ in parts if field}


def resolve(node, names):
    """The module, enum or code of `_reasons` that an expression stands for, if any."""
    if isinstance(node, ast.Attribute):
        holder = resolve(node.value, names)
        return holder and getattr(holder, node.attr, None)
    return names.get(getattr(node, "id", None))


def mentions():
    """Each place where the source names a code: where it is, the code, and the call if any."""
    for path in sorted((ROOT / "lib").rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        own = path.parent.name == "_reasons" and MODULES.get(path.stem, _reasons)
        names = dict(vars(own)) if own else {}
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and "_reasons" in (node.module or ""):
                module = MODULES[node.module.rpartition(".")[2]]
                names |= {each.asname or each.name: vars(module)[each.name] for each in node.names}
        calls = {id(node.func): node for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            if isinstance(code := resolve(node, names), _reasons.Code):
                yield f"{path.name}:{node.lineno}", code, calls.get(id(node))


MENTIONS = list(mentions())


def test_no_code_is_an_alias():
    """An enum makes a member that has another's words into a second name for it."""
    members = [member for kind in KINDS for member in kind.__members__.items()]
    assert [name for name, code in members if code.name != name] == []


def test_every_code_is_used():
    codes = {code for kind in KINDS for code in kind}
    assert len(codes) > 100
    assert sorted(map(str, codes - {code for _, code, _ in MENTIONS})) == []


def test_every_call_gives_exactly_the_codes_fields():
    wrong = []
    for where, code, call in MENTIONS:
        if call is not None:
            given, fields = {each.arg for each in call.keywords}, fields_of(code)
            # With `**facts`, only the rest can be checked.
            if call.args or not (given - {None} <= fields if None in given else given == fields):
                wrong.append(f"{where} gives {given} to {code}, which takes {fields}")
    assert wrong == []


def test_the_reference_is_current():
    page = status_reference.PAGE.read_text()
    assert page == status_reference.updated(page), "run `python -m tests.status_reference`"
