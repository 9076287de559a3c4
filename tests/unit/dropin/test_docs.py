"""The examples on the pages about the drop-in and `resource_patch.testing`."""

import dataclasses
import doctest
import subprocess
import sys

import ops
import pytest

from charms.observability_libs.v0 import kubernetes_compute_resources_patch as library
from resource_patch.testing import FakeCluster
from tests.docs_examples import ROOT, blocks

from .drivers import UnderContext

MIGRATE = "docs/how-to/migrate.md"
BEFORE_MOVING_ON = """
from charms.observability_libs.v0.kubernetes_compute_resources_patch import (
    KubernetesComputeResourcesPatch,
    adjust_resource_requirements,
)


def set_up(charm):
    def wanted():
        limits = {"cpu": charm.config.get("cpu"), "memory": charm.config.get("memory")}
        return adjust_resource_requirements(limits, {"cpu": "250m", "memory": "200Mi"})

    return KubernetesComputeResourcesPatch(charm, "workload", resource_reqs_func=wanted)
"""


def run(command, folder, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_deleting_the_vendored_file_is_the_whole_switch(tmp_path):
    vendored = tmp_path / "lib" / f"{library.__name__.replace('.', '/')}.py"
    vendored.parent.mkdir(parents=True)
    vendored.touch()
    check = [sys.executable, "-c", blocks(MIGRATE, "python")[0]]
    assert run(check, tmp_path) == "False\n"
    run(["sh", "-c", *blocks(MIGRATE, "shell")], tmp_path)
    assert run(check, tmp_path) == "True\n"


@pytest.mark.parametrize(
    ("config", "restarts"), [({"cpu": "1", "memory": "0.9Gi"}, 0), ({"cpu": "100m"}, 1)]
)
def test_moving_on_to_resource_patch(config, restarts):
    def charm_from(example):
        scope = {}
        exec(example, scope)

        class Charm(ops.CharmBase):
            def __init__(self, framework):
                super().__init__(framework)
                self.resources = scope["set_up"](self)

        return Charm

    before, after = map(charm_from, (BEFORE_MOVING_ON, blocks(MIGRATE, "python")[1]))
    with FakeCluster() as cluster:
        UnderContext(before).configure(config)
        UnderContext(after).configure(config)
    assert cluster.restarts == 1 + restarts


def test_after_moving_on_our_status_clears_and_hides_none_of_the_charms():
    scope = {}
    exec("\n".join(blocks(MIGRATE, "python")[1:]), scope)

    class Charm(ops.CharmBase):
        on_collect_unit_status = scope["on_collect_unit_status"]

        def __init__(self, framework):
            super().__init__(framework)
            self.resources = scope["set_up"](self)
            framework.observe(self.on.collect_unit_status, self.on_collect_unit_status)
            framework.observe(self.on.start, self.on_start)

        def on_start(self, _):
            self.unit.status = own

    own = ops.BlockedStatus("needs a database")
    with FakeCluster():
        charm = UnderContext(Charm)
        names = [charm.configure({"memory": typed}).name for typed in ("2g", "2Gi")]
        assert names == ["blocked", "active"]
        assert charm.fire("start") == own
        assert [charm.configure({"memory": typed}) for typed in ("2g", "2Gi")] == [own, own]


def test_the_drop_ins_reference():
    page = "docs/reference/drop-in.md"
    (session,) = blocks(page, "pycon")
    examples = doctest.DocTestParser().get_doctest(session, dict(vars(library)), page, page, 0)
    assert tuple(doctest.DocTestRunner().run(examples)) == (0, 3)
    text = (ROOT / page).read_text()
    assert [name for name in library.__all__ if f"`{name}" not in text] == []


def test_the_reference_has_every_setting_with_its_default():
    text, cluster = (ROOT / "docs/reference/testing.md").read_text(), FakeCluster()
    for field in dataclasses.fields(cluster):
        assert f"| `{field.name}` | `{getattr(cluster, field.name)}` |" in text
