"""The examples of the README, the tutorial and the general how-tos, against the sandbox."""

import re
import shlex
import subprocess
import sys
import sysconfig
import textwrap

import ops
import pytest
import yaml

from tests.docs_examples import ROOT, blocks, juju_configs
from tests.sandbox import EXAMPLE
from tests.sandbox.autoscalers import ClusterAutoscaler


@pytest.fixture(autouse=True)
def node(cluster):
    return cluster.add_node(memory="8Gi")


def options_on(page):
    return yaml.safe_load(blocks(page, "yaml")[0])["config"]["options"]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_smallest_charm(juju, page):
    app = juju.deploy(blocks("README.md", "python")[0], options=options_on(page))
    fits, too_much, *_ = juju_configs(page)
    app.config(fits)
    assert (app.status(), app.resources()["limits"]) == (
        ops.ActiveStatus(),
        {"memory": "966367642"},
    )
    app.config(too_much)
    assert app.status().name == "blocked"
    assert app.status().message in blocks(page, "text")[0]
    app.config(dict.fromkeys(too_much))
    assert app.status() == ops.ActiveStatus()


def test_every_option_of_the_block_to_paste_is_read(juju):
    options = options_on("docs/reference/options.md")
    app = juju.deploy(blocks("README.md", "python")[0], options=options)
    for option in options:
        (hook,) = app.config({**dict.fromkeys(options), option: "{nonsense"}, settle=False)
        assert hook.status.name == "blocked"
        assert hook.status.message.startswith(option)


def test_the_sandbox_by_hand():
    script = blocks("docs/explanation/sandbox.md", "python")[0]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", script], cwd=EXAMPLE, **pipes) as process:
        assert "BlockedStatus('memory 900Gi fits no node" in process.stdout.readline()
        advised = process.stdout.readline().replace(".venv-run/bin", sysconfig.get_path("scripts"))
        assert "1/1" in subprocess.check_output(advised.split(), text=True)
        process.communicate("\n")
    assert process.returncode == 0


def test_asking_for_a_node_and_switching_off_what_is_new(cluster, juju):
    def kubectl(page, number):
        line = blocks(page, "shell")[number].replace("MODEL", app.namespace)
        return cluster.kubectl(*shlex.split(line.replace("\\\n", ""))[1:])

    page, migrate = "docs/how-to/autoscaled-clusters.md", "docs/how-to/migrate.md"
    app = juju.deploy(EXAMPLE)
    ClusterAutoscaler(cluster)
    (hook,) = app.config(juju_configs(page)[0])
    assert f"`{hook.status.message}`" in (ROOT / page).read_text()
    assert "Pending" in kubectl(page, 1)

    kubectl(migrate, 1)
    assert "fits no node" in app.fire("update-status").status.message
    assert kubectl(page, 1) == ""
    app.config({"memory": "1Gi", "memory-request": "1Gi"}, settle=False)
    assert not [job for job in cluster.list("Job") if "guard" in job["metadata"]["name"]]
    assert (app.settle(), app.resources()["limits"]) == (True, {"memory": "1Gi"})


def test_removing_a_damaged_annotation(cluster, juju):
    app = juju.deploy(EXAMPLE)
    text = (ROOT / "docs/reference/annotation.md").read_text()
    (command,) = re.findall(r"`kubectl (.*?)`", text)
    *annotate, removal = command.replace("MODEL", app.namespace).replace("APP", app.name).split()
    cluster.kubectl(*annotate, "--overwrite", removal.removesuffix("-") + "={")
    assert "is damaged" in app.fire("update-status").status.message
    cluster.kubectl(*annotate, removal)
    assert app.fire("update-status").status == ops.ActiveStatus()


def test_overruling_the_pre_flight(cluster, juju):
    page = "docs/how-to/overrule-the-preflight.md"
    (config,) = juju_configs(page)
    app = juju.deploy(EXAMPLE)
    assert app.config({**config, "resource-preflight": None})[0].writes == []
    cluster.kubectl(*shlex.split(blocks(page, "shell")[1].replace("MODEL", app.namespace))[1:])
    assert app.fire("update-status").writes
    assert juju.deploy(EXAMPLE, "other").config(config, settle=False)[0].writes


def test_resizing_in_place(juju):
    page = "docs/how-to/resize-in-place.md"
    call = textwrap.indent(blocks(page, "python")[0], " " * 8).strip()
    source = re.sub(
        r"(?s)resource_patch\.ResourcePatch\.from_config\(.*?\n +\)",
        call,
        blocks("README.md", "python")[0],
    )
    app = juju.deploy(source, options=["memory", "resize-mode"], config={"memory": "1Gi"})
    uids = app.uids()
    app.config(juju_configs(page)[0])
    assert app.resources()["limits"] == {"memory": "2Gi"}
    assert (app.uids() == uids) == (app.cluster.plane.minor >= 33)
    app.config({"memory": "5Gi"})
    assert app.status().message.endswith("set at most 4Gi")
