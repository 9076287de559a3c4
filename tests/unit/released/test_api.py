"""A program written against version 0.1.0 keeps working: a release may add, and never take away."""

import json

import pytest

from .describe import PINNED, describe

RELEASED = json.loads(PINNED.read_text())
# These defaults still hold. None tells them from a value that the charm has stated.
NOW_NONE = {"*mode=None": "*mode='recreate'", "*preflight=None": "*preflight='enforce'"}


@pytest.fixture(scope="module")
def now():
    return describe()


def accepts_the_same_calls(old, new):
    if not (isinstance(old, list) and isinstance(new, list)):
        return old == new
    new = [NOW_NONE.get(each, each) for each in new]
    old_places, new_places = ([each for each in p if each[0] != "*"] for p in (old, new))
    return (
        new_places[: len(old_places)] == old_places
        and set(old) <= set(new)
        and all("=" in each or each.startswith(("...", "**")) for each in set(new) - set(old))
    )


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        (["a", "b=1", "c=2", "*d=3", "*e=4"], True),
        (["a", "c=2", "b=1", "*d=3"], False),
        (["a", "b=2", "*d=3"], False),
        (["a", "b=1", "*d=3", "*e"], False),
        (["a", "b=1"], False),
        (None, False),
    ],
)
def test_what_counts_as_a_break(new, is_compatible):
    assert accepts_the_same_calls(["a", "b=1", "*d=3"], new) == is_compatible


def test_names_and_signatures(now):
    broken = {
        name: (old, now["names"].get(name))
        for name, old in RELEASED["names"].items()
        if not accepts_the_same_calls(old, now["names"].get(name))
    }
    assert broken == {}


def test_config_options(now):
    assert now["options"] == RELEASED["options"]


def test_flags(now):
    for command, flags in RELEASED["flags"].items():
        assert set(flags) <= set(now["flags"][command])


def test_a_verdicts_keys(now):
    assert set(RELEASED["verdict"]) <= set(now["verdict"])
