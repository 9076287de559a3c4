"""A program written against a release keeps working: the next may add, and never take away."""

import json

import pytest

from tests.sandbox.released import COMMITS

from .describe import describe, pinned

# These defaults still hold. None tells them from a value that the charm has stated.
NOW_NONE = {"*mode=None": "*mode='recreate'", "*preflight=None": "*preflight='enforce'"}


@pytest.fixture(scope="module")
def now():
    return describe()


@pytest.fixture(params=COMMITS)
def release(request):
    return json.loads(pinned(request.param).read_text())


def accepts_the_same_calls(old, new):
    if not (isinstance(old, list) and isinstance(new, list)):
        return old == new
    new = [each if each in old else NOW_NONE.get(each, each) for each in new]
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


def test_names_and_signatures(release, now):
    broken = {
        name: (old, now["names"].get(name))
        for name, old in release["names"].items()
        if not accepts_the_same_calls(old, now["names"].get(name))
    }
    assert broken == {}


def test_config_options(release, now):
    for option, effect in release["options"].items():
        assert now["options"].get(option) == effect, option


def test_flags(release, now):
    for command, flags in release["flags"].items():
        assert set(flags) <= set(now["flags"][command])


def test_a_verdicts_keys(release, now):
    assert set(release["verdict"]) <= set(now["verdict"])
