"""pyright lets `.get("misspelt")` pass on a TypedDict, so the keys are checked here."""

import ast
import difflib

from tests.staging import ROOT

TREES = {path: ast.parse(path.read_text()) for path in sorted((ROOT / "lib").rglob("*.py"))}
UNTYPED = {"drivers", "resize_policy", "sources"}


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


def keys_read_with_get():
    for path, node in nodes(ast.Call):
        if getattr(node.func, "attr", "") == "get" and node.args and is_text(node.args[0]):
            yield path, node.args[0].value.removeprefix("f:")  # As in `managedFields`.


def misspellings(used, declared):
    """The keys that no TypedDict has, but that are nearly one that some TypedDict does have."""
    lowered = [key.lower() for key in declared]
    near = (
        key for key in used - declared if difflib.get_close_matches(key.lower(), lowered, 1, 0.87)
    )
    return set(near)


def test_no_key_that_is_read_with_get_is_misspelt():
    declared = set().union(*(keys for *_, keys in typed_dicts()))
    slips = {"nodename", "containerStatus", "tolerrations", "annotatoins"}
    assert misspellings(slips, declared) == slips
    # If such a key is right, declare it in the TypedDict that it is read from.
    assert misspellings({key for _, key in keys_read_with_get()}, declared) - UNTYPED == set()
