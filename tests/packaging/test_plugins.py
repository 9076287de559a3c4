"""Each recipe in docs/how-to/pack.md: charmcraft's plugin writes the script, and hooks then run."""

import os
import pathlib
import re
import shutil
import sys
import venv

import charmcraft.parts
import craft_parts
import ops
import pytest
import yaml
from craft_parts.executor.environment import generate_step_environment

from tests.sandbox import EXAMPLE, TESTER
from tests.staging import NO_CACHES, ROOT, stage_library

from .tools import run

PAGE = (ROOT / "docs/how-to/pack.md").read_text()
PROJECT = """
[project]
name = "demo"
version = "0"
requires-python = ">=3.12,<4"
dependencies = []

[tool.poetry]
package-mode = false
"""


@pytest.fixture(autouse=True)
def this_python_comes_first(monkeypatch):
    """The `charm` plugin hands its own PATH to the build."""
    monkeypatch.setenv("PATH", f"{pathlib.Path(sys.executable).parent}:{os.environ['PATH']}")


def recipe(plugin, language):
    section = PAGE.split(f"\n## {plugin}\n")[1].split("\n## ")[0]
    return "".join(re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL))


def build(settings, source, work):
    """Run the part's build step as charmcraft would, but on this machine; return its output."""
    charmcraft.parts.setup_parts()
    folders = craft_parts.ProjectDirs(work_dir=work)
    plugin_class = craft_parts.plugins.get_plugin_class(settings["plugin"])
    properties = plugin_class.properties_class.unmarshal(settings)
    spec = craft_parts.plugins.extract_part_properties(settings, plugin_name=settings["plugin"])
    part = craft_parts.Part("charm", spec, project_dirs=folders, plugin_properties=properties)
    project = craft_parts.ProjectInfo(application_name="demo", cache_dir=work, project_dirs=folders)
    info = craft_parts.PartInfo(project, part)
    shutil.copytree(source, part.part_build_dir)
    part.part_install_dir.mkdir()

    plugin = plugin_class(properties=properties, part_info=info)
    step = craft_parts.StepInfo(info, craft_parts.Step.BUILD)
    environment = generate_step_environment(part=part, plugin=plugin, step_info=step)
    commands = plugin.get_build_commands()
    craft_parts.callbacks.unregister_all()
    run(
        "bash",
        "-c",
        "\n".join(["set -euo pipefail", environment, *commands]),
        cwd=part.part_build_dir,
    )
    return part.part_install_dir


def deploy(juju, charm, built, folder, **options):
    """Deploy with nothing to import but what was built, as the charm's `dispatch` arranges it."""
    (packages,) = {path.parent for path in built.glob("venv/**/resource_patch")}
    venv.create(folder / "bare", symlinks=True)
    juju.cluster.add_node()
    python, env = folder / "bare/bin/python", {"PYTHONPATH": str(packages)}
    return juju.deploy(charm, fresh=python, env=env, **options)


@pytest.mark.parametrize("plugin", ["uv", "poetry", "python", "charm"])
def test_a_recipe_gives_a_charm_that_works(plugin, repository, juju, tmp_path):
    def filled(language):
        # Poetry, and the pip of Ubuntu 24.04, take only a URL that names a host.
        return recipe(plugin, language).replace("URL", f"file://localhost{repository}")

    source = tmp_path / "source"
    shutil.copytree(EXAMPLE / "src", source / "src", ignore=NO_CACHES)
    (source / "pyproject.toml").write_text(PROJECT)
    in_project = {"POETRY_VIRTUALENVS_IN_PROJECT": "true", "UV_PYTHON": sys.executable}
    run("bash", "-ec", filled("shell"), cwd=source, env=in_project)
    shutil.rmtree(source / ".venv", ignore_errors=True)

    built = build(yaml.safe_load(filled("yaml"))["parts"]["charm"], source, tmp_path / "work")
    assert (built / "src/charm.py").exists()
    app = deploy(juju, EXAMPLE, built, tmp_path, config={"memory": "0.9Gi"})
    assert app.status() == ops.ActiveStatus()
    assert app.resources(unit=0)["limits"] == {"memory": "966367642"}
    (hook,) = app.config({"memory": "900Gi", "memory-request": "900Gi"})
    assert "fits no node" in hook.status.message


def test_tester_charm_builds_as_the_stories_stage_it(juju, tmp_path):
    source = pathlib.Path(shutil.copytree(TESTER, tmp_path / "source", ignore=NO_CACHES))
    stage_library(source / "library")
    settings = yaml.safe_load((source / "charmcraft.yaml").read_text())["parts"]["charm"]
    app = deploy(juju, TESTER, build(settings, source, tmp_path / "work"), tmp_path)
    assert app.status() == ops.ActiveStatus()


@pytest.mark.parametrize("charm", [EXAMPLE, TESTER], ids=["demo", "tester"])
def test_charmcraft_accepts_our_charms(charm):
    assert "name: resource-patch" in run("charmcraft", "expand-extensions", cwd=charm)
