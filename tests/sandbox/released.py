"""The library as it was released, taken from git's history, to run in hooks and as the command.

app = juju.deploy(released.tester(), files=released.files())  # Every pod runs the release.
released.remove(app)  # Every pod now runs this checkout, with ops' storage as it was.
released.install(app, unit=1)  # One pod goes back.

Each function that takes a `commit` means the first release without one.
"""

import atexit
import functools
import pathlib
import shutil
import subprocess
import sys
import tempfile

from tests.staging import ROOT

from .launcher import LIBRARY_FILE

FIRST = "d20a6c4"
"""Version 0.1.0."""
SECOND = "5be4419"
"""The first release that rolls a change back, and that asks an autoscaler for a node."""
COMMITS = (FIRST, SECOND)
_OWN_MODULES = {FIRST: "resource_patch._engine", SECOND: "resource_patch._desired"}


@functools.cache
def library(commit):
    """The folder to put first on the import path."""
    archive = subprocess.run(
        ["git", "archive", commit, "lib", "tester-charm"], cwd=ROOT, capture_output=True
    )
    assert archive.stdout, f"this test needs a clone with its history: {archive.stderr.decode()}"
    folder = tempfile.mkdtemp(prefix="resource-patch-released-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return pathlib.Path(folder, "lib")


def tester(commit=FIRST):
    """The tester charm as it was, which calls nothing that the release lacks."""
    return library(commit).with_name("tester-charm")


def files(commit=FIRST):
    """For `deploy(files=...)`: the charm's hooks import the release."""
    return {LIBRARY_FILE: str(library(commit))}


def install(app, unit=None, commit=FIRST):
    """Switch one running pod to the release, or else every running and future pod."""
    for folder in _charm_folders(app, unit):
        (folder / LIBRARY_FILE).write_text(str(library(commit)))
    if unit is None:
        app.charm.files = {**app.charm.files, **files(commit)}


def remove(app, unit=None):
    """Switch one running pod to this checkout, or else every running and future pod."""
    for folder in _charm_folders(app, unit):
        (folder / LIBRARY_FILE).unlink(missing_ok=True)
    if unit is None:
        app.charm.files = {k: text for k, text in app.charm.files.items() if k != LIBRARY_FILE}


def command(commit=FIRST):
    """The words that start the released `juju-resource-patch`."""
    start = "sys.path[0] = sys.argv.pop(1); from resource_patch._cli import main; sys.exit(main())"
    return [sys.executable, "-c", f"import sys; {start}", str(library(commit))]


def commit_of(hook):
    """The release that a hook ran, or None if it ran this checkout."""
    return next((commit for commit, name in _OWN_MODULES.items() if name in hook.modules), None)


def _charm_folders(app, unit):
    running = [n for n, pod in app.pods().items() if pod["status"]["phase"] == "Running"]
    return [app.disk(n) / "charm" for n in (running if unit is None else [unit])]
