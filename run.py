#!/usr/bin/env python3
"""Run the demo or the tests, with nothing installed but Python.

    python3 run.py demo
    python3 run.py test [TOX ARGUMENTS]     such as: -e unit -- -k quantity

Tools go in .venv-run and .tox here; Kubernetes goes in ~/.cache/charm-resource-patch.
"""

from __future__ import annotations

import hashlib
import os
import pathlib
import re
import shutil
import subprocess
import sys

ROOT = pathlib.Path(__file__).resolve().parent
SANDBOX_REQUIREMENTS = ROOT / "tests" / "sandbox" / "requirements.txt"
PINNED_PYTHONS = {"oldest": "3.10", "newest": "3.14", "packaging": "3.12"}
"""The tox environments that need one version."""


def main(arguments: list[str]) -> None:
    """Set up, then become the command, so that Ctrl-C reaches it."""
    if arguments == ["demo"]:
        command = ["tests.sandbox.demo"]
    elif arguments == ["test"] or arguments[:2] == ["test", "--parallel=all"]:
        # Side by side, so that no core idles during an install.
        command = ["tox", "run-parallel", "--parallel=all", "--parallel-live"]
    elif arguments[:1] == ["test"]:
        command = ["tox", "run"]
    else:
        print(__doc__)
        sys.exit(0 if arguments in (["-h"], ["--help"]) else 2)
    if sys.platform != "linux" or sys.version_info < (3, 10):
        sys.exit("This needs Linux and Python 3.10 or later.")
    os.chdir(ROOT)
    python = sandbox_python() if arguments == ["demo"] else tox_python()
    command += [*python_overrides(arguments), *arguments[1:]]
    os.execv(python, [python, "-m", *command])


def sandbox_python() -> str:
    """Return a Python that has the library and can start the sandbox."""
    return set_up(ROOT / ".venv-run", "-e", ".", "-r", str(SANDBOX_REQUIREMENTS))


def tox_python() -> str:
    """Return a Python that has only tox, which installs the rest for itself."""
    return set_up(ROOT / ".tox" / ".runner", "tox>=4.22")


def set_up(venv: pathlib.Path, *packages: str) -> str:
    """Make a virtual environment, unless it is there and up to date, and return its Python."""
    inputs = [(ROOT / "pyproject.toml").read_text(), SANDBOX_REQUIREMENTS.read_text(), str(ROOT)]
    wanted = hashlib.sha256(repr([*inputs, *packages, sys.version]).encode()).hexdigest()
    python, stamp = venv / "bin" / "python", venv / "installed"
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return str(python)
    print(f"Installing Python packages into {venv.relative_to(ROOT)}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", venv], check=True)
    install = ["install", "--disable-pip-version-check", "--no-compile", *packages]
    with subprocess.Popen(
        [*find_pip(str(python)), *install], stdout=subprocess.PIPE, text=True
    ) as process:
        for line in process.stdout or ():
            if found := re.match(r"Collecting ([\w.-]+)", line):
                print(f"  {found[1]}", file=sys.stderr)
    if process.returncode:
        sys.exit("Set-up failed: pip could not install the packages.")
    stamp.write_text(wanted)
    return str(python)


def find_pip(python: str) -> list[str]:
    """Return a pip for a new environment. Borrowing ours is quicker than installing one."""
    borrowed = [sys.executable, "-m", "pip", "--python", python]
    if succeeds(*borrowed, "--version"):
        return borrowed
    if not succeeds(python, "-m", "ensurepip"):
        sys.exit("This Python comes without pip: on Debian and Ubuntu, it is in python3-venv.")
    return [python, "-m", "pip"]


def succeeds(*command: str) -> bool:
    """Run a command quietly, and report whether it exited with 0."""
    return subprocess.run(command, capture_output=True).returncode == 0


def python_overrides(arguments: list[str]) -> list[str]:
    """Point tox at conda-forge's Python for each named environment whose version is missing."""
    words = re.split(r"[\s,=]+|(?<=^-e)|(?<= -e)", " ".join(arguments).partition(" -- ")[0])
    overrides: list[str] = []
    for environment, version in PINNED_PYTHONS.items():
        if environment in words and not has_python(version):
            fetch = f"from tests.sandbox import binaries; print(binaries.python({version!r}))"
            python = subprocess.check_output([sandbox_python(), "-c", fetch], text=True).strip()
            overrides += ["-x", f"testenv:{environment}.base_python={python}"]
    return overrides


def has_python(version: str) -> bool:
    """Report whether that version runs; a version manager's shim may not."""
    path = shutil.which(f"python{version}")
    return path is not None and succeeds(path, "-V")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Set-up failed: {error}")
