"""The how-tos' commands run, and print what the pages show."""

import re
import shlex

import pytest

from tests.docs_examples import ROOT, blocks
from tests.sandbox import EXAMPLE, Juju

from .command import finished, settled, stranded
from .picture import name_context

CONFIG = {"memory": "1Gi", "memory-request": "512Mi", "cpu-request": "250m"}


@pytest.fixture
def cluster(resizing_cluster):
    return resizing_cluster


@pytest.fixture
def prod(cluster, operator):
    name_context(operator)
    return Juju(cluster, "prod")


def follow(page, app, operator):
    """Run a page's commands, and return the results of ours."""
    results = []
    for block in blocks(page, "shell"):
        for program, *words in map(shlex.split, block.split(" && ")):
            if program == "juju":
                app.config(dict(word.split("=") for word in words if "=" in word), settle=False)
            else:
                with app.in_background():
                    results.append(finished(operator.start(*words)))
    for result, shown in zip(results, blocks(page, "text"), strict=False):
        assert result.words == " ".join(shown.split()), result.out
    return results


def assert_documented(result):
    reference = (ROOT / "docs/reference/command.md").read_text()
    assert result.keys() <= set(re.findall(r"`(\w+)`", reference))


def test_rescue(prod, operator):
    app = prod.deploy(EXAMPLE, config={**CONFIG, "resource-preflight": "off"})
    settled(app)
    app.config({"memory": "900Gi", "memory-request": "900Gi"}, settle=False)
    stranded(app)

    assert [result.code for result in follow("docs/how-to/rescue.md", app, operator)] == [1, 0]
    assert (app.settle(), app.status().name) == (True, "active")
    assert_documented(operator.ask("rescue", "demo", "-m", "prod"))


def test_what_if(prod, operator):
    app = prod.deploy(EXAMPLE, units=2, config=CONFIG)
    results = follow("docs/how-to/what-if.md", app, operator)
    assert [result.code for result in results] == [0, 1, 0, 0]
    assert (app.settle(), app.resources(unit=0)["limits"]["memory"]) == (True, "2Gi")
