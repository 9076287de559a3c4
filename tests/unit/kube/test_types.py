"""pyright lets `.get("misspelt")` pass on a TypedDict, so the keys are checked here."""

import ast

from tests.staging import ROOT

TREES = {path: ast.parse(path.read_text()) for path in sorted((ROOT / "lib").rglob("*.py"))}


def nodes(kind):
    for path, tree in TREES.items():
        yield from ((path, node) for node in ast.walk(tree) if isinstance(node, kind))


def is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def typed_dicts():
    """Each TypedDict's file, name and keys."""
    for path, node in nodes(ast.ClassDef):
        if path.name == "types.py" or "TypedDict" in map(ast.unparse, node.bases):
            keys = {each.target.id for each in node.body if isinstance(each, ast.AnnAssign)}
            yield path, node.name, keys
