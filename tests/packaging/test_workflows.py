"""The GitHub workflows pass actionlint, and name tox environments that exist."""

import re

from tests.sandbox import binaries
from tests.staging import ROOT

from .tools import run

WORKFLOWS = sorted((ROOT / ".github/workflows").glob("*.yaml"))


def test_actionlint():
    assert len(WORKFLOWS) == 4
    run(binaries.fetch("actionlint", "actionlint") / "actionlint", *WORKFLOWS, cwd=ROOT)


def test_the_tox_environments_exist():
    named = re.findall(r"run\.py test -e ([\w,-]+)", "".join(p.read_text() for p in WORKFLOWS))
    sections = " ".join(re.findall(r"^\[testenv:.*", (ROOT / "tox.ini").read_text(), re.MULTILINE))
    assert named
    assert set(",".join(named).split(",")) <= set(re.findall(r"[\w-]+", sections))
