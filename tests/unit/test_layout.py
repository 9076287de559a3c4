"""The layout in docs/architecture.md: imports go downwards, and no folder is crowded."""

import ast

import pytest

from tests.staging import ROOT

PACKAGE = ROOT / "lib/resource_patch"
# From the bottom up. A part may import those on earlier lines, and none on its own line.
LAYERS = [
    ["_text", "_wait"],
    ["_reasons", "_quantity"],
    ["_errors"],
    ["_kube"],
    ["_overrides"],
    ["_spec"],
    ["_statefulset", "_preflight"],
    ["_reconcile"],
    ["_charm", "_cli"],
    ["testing"],
    ["__init__"],
]
LAYER_OF = {part: number for number, parts in enumerate(LAYERS) for part in parts}
SOURCES = sorted((ROOT / "lib").rglob("*.py"))


def imports_of(path):
    """The full names of all that a module imports, also in functions and for types alone."""
    package = path.relative_to(ROOT / "lib").parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = (*base, *filter(None, (node.module or "").split(".")))
            yield from ((*module, alias.name) for alias in node.names)


def parts_and_imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        yield from ((path, part, name) for name in imports_of(path))


def test_every_part_has_a_layer():
    assert {part for _, part, _ in parts_and_imports()} == LAYER_OF.keys()


def test_imports_go_downwards():
    upwards = [
        f"{path.relative_to(PACKAGE)} imports {'.'.join(name)}"
        for path, part, name in parts_and_imports()
        if name[0] == "resource_patch"
        and name[1] != part
        and LAYER_OF.get(name[1], LAYER_OF["__init__"]) >= LAYER_OF[part]
    ]
    assert upwards == []


@pytest.mark.parametrize(
    ("library", "parts"), [("ops", {"_charm", "testing"}), ("lightkube", {"_kube", "_cli"})]
)
def test_a_library_stays_where_it_belongs(library, parts):
    assert {part for _, part, name in parts_and_imports() if name[0] == library} == parts


def test_few_modules_lie_flat_and_no_folder_is_crowded():
    assert len(list(PACKAGE.glob("_[a-z]*.py"))) <= 6
    sizes = {path.parent: len(list(path.parent.glob("[a-z]*.py"))) for path in SOURCES}
    assert {folder.name: size for folder, size in sizes.items() if size > 16} == {}
