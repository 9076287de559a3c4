"""The package as users install it: outside the checkout, with only what it declares."""

import importlib.metadata
import shlex
import sys
import venv
import zipfile

import ops
import pytest

from tests.docs_examples import blocks
from tests.sandbox import EXAMPLE

from .tools import run

DROP_IN = "charms/observability_libs/v0/kubernetes_compute_resources_patch"


def test_the_installed_package_does_the_main_job(repository, tmp_path, cluster, juju):
    # As for a release, the wheel is built from the source archive.
    run("uv", "build", "--python", sys.executable, "--out-dir", tmp_path, repository, cwd=tmp_path)
    run("twine", "check", "--strict", *tmp_path.glob("charm_resource_patch-*"), cwd=tmp_path)
    (wheel,) = tmp_path.glob("charm_resource_patch-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    library = repository / "lib"
    assert packed == {str(p.relative_to(library)) for p in library.rglob("*") if p.is_file()}
    assert {"resource_patch/py.typed", f"{DROP_IN}/__init__.py"} <= packed
    # Anything above the drop-in's folder would hide a charm's vendored libraries.
    assert all(name.startswith(("resource_patch/", f"{DROP_IN}/")) for name in packed)

    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv" / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    cluster.add_node()
    for name, requirement in (("wheel", wheel), ("git", f"git+{repository.as_uri()}")):
        run(*pip, "install", "--no-compile", requirement, cwd=tmp_path)
        where = run(python, "-c", "import resource_patch as r; print(r.__file__)", cwd=tmp_path)
        assert where.startswith(str(tmp_path / "venv"))
        run(python, "-c", f"import {DROP_IN.replace('/', '.')}", cwd=tmp_path)
        assert "rescue" in run(python.with_name("juju-resource-patch"), "--help", cwd=tmp_path)

        app = juju.deploy(EXAMPLE, name, config={"memory": "0.9Gi"}, fresh=python)
        assert app.status() == ops.ActiveStatus()
        assert app.resources(unit=0)["limits"] == {"memory": "966367642"}
        (hook,) = app.config({"memory": "900Gi", "memory-request": "900Gi"})
        assert (hook.status.name, hook.writes) == ("blocked", [])
        assert "fits no node" in hook.status.message
        run(*pip, "uninstall", "-y", "charm-resource-patch", cwd=tmp_path)


@pytest.mark.parametrize("runner", ["uvx", "pipx"])
def test_the_command_runs_without_an_install(runner, repository, tmp_path):
    lines = blocks("docs/reference/command.md", "shell")[0].splitlines()
    (line,) = (each for each in lines if each.startswith(runner))
    words = shlex.split(line.replace("URL", repository.as_uri()))
    words[words.index("juju-resource-patch") + 1 :] = ["--version"]
    homes = {"PIPX_HOME": str(tmp_path), "UV_TOOL_DIR": str(tmp_path), "UV_PYTHON": sys.executable}
    version = importlib.metadata.version("charm-resource-patch")
    assert run(*words, cwd=tmp_path, env=homes) == f"juju-resource-patch {version}\n"


def test_the_tutorial_from_an_empty_folder(repository, tmp_path):
    page, folder = "docs/tutorial.md", tmp_path / "demo"
    for path, text in {
        "src/charm.py": blocks("README.md", "python")[0],
        "tests/test_charm.py": blocks(page, "python")[0],
        "charmcraft.yaml": blocks(page, "yaml")[0],
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    install, build = (
        each.replace("URL", repository.as_uri()) for each in blocks(page, "shell")[:2]
    )
    venv.create(tmp_path / "venv", symlinks=True, with_pip=True)
    script = f". ../venv/bin/activate\n{install}PYTHONPATH=src pytest"
    assert "1 passed" in run("bash", "-ec", script, cwd=folder)
    local = {"UV_PYTHON_DOWNLOADS": "never"}
    run("bash", "-ec", build.partition("charmcraft pack")[0], cwd=folder, env=local)
    assert "charm-resource-patch" in (folder / "uv.lock").read_text()
