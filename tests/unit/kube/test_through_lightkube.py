"""Every request is a call of lightkube's public API."""

import ast
import pathlib
import re
from unittest import mock

import lightkube
import pytest

from resource_patch._kube import kinds
from resource_patch.testing._server import Server

LIB = pathlib.Path(__file__).parents[3] / "lib"
SOURCES = {file.relative_to(LIB): ast.parse(file.read_text()) for file in LIB.rglob("*.py")}
OTHER_CLIENTS = re.compile(r"(http|socket|urllib\.request|urllib3|requests|httpcore2?)(\.|$)")


def imports_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def private_attributes_of(tree):
    """Yield those of anything but `self`."""
    for node in ast.walk(tree):
        is_private = isinstance(node, ast.Attribute) and re.match(r"_[a-z]", node.attr)
        if is_private and ast.unparse(node.value) != "self":
            yield node.attr


def test_only_the_guard_has_another_http_client():
    found = [
        (str(file), name)
        for file, tree in SOURCES.items()
        for name in imports_of(tree)
        if OTHER_CLIENTS.match(name) and "_guard" not in file.parts
    ]
    assert found == []


def test_no_private_name_of_lightkubes_is_used():
    for file, tree in SOURCES.items():
        names = [name for name in imports_of(tree) if name.startswith(("lightkube", "httpx"))]
        if names and file.name != "_mocks.py":
            assert not [name for name in names if "._" in name], file
        if (names and "_kube" in file.parts) or "connect" in file.parts:
            assert set(private_attributes_of(tree)) <= {"_replace", "_asdict"}, file


def test_the_fake_cluster_stands_behind_lightkube():
    real = lightkube.Client.list
    with mock.patch.object(lightkube.Client, "list", autospec=True, side_effect=real) as spy:
        assert len(list(Server(lambda: None).connect().items(kinds.NODE))) == 1
    assert spy.call_count == 1


@pytest.mark.parametrize("name", ["lightkube.Client", "lightkube.core.client.GenericSyncClient"])
def test_the_fake_cluster_answers_while_a_charms_test_mocks_lightkube(name):
    with mock.patch(name) as replacement:
        assert len(list(Server(lambda: None).connect().items(kinds.NODE))) == 1
    assert replacement.mock_calls == []
