"""The back ends for a real Juju call their libraries as those define it. No Juju runs here.

Only tox's `integration` environment has those libraries, so it names this file.
"""

import asyncio
import contextlib
import pathlib
from unittest import mock

import jubilant
import juju.action
import juju.application
import juju.model
import juju.unit
import lightkube
import pytest
from jubilant import statustypes
from lightkube.resources.core_v1 import Node, Pod
from pytest_operator.plugin import OpsTest

from tests.integration.backends import APP, Backend, Status, real
from tests.integration.backends.with_jubilant import Jubilant
from tests.integration.backends.with_pytest_operator import PytestOperator

CHARM = pathlib.Path("tester.charm")


def like(kind, **attributes):
    """A mock that refuses an attribute or an argument that the real class lacks."""
    made = mock.create_autospec(kind, instance=True)
    for name, value in attributes.items():
        assert hasattr(kind, name) or name in kind.__init__.__code__.co_names, name
        setattr(made, name, value)
    return made


@contextlib.contextmanager
def with_jubilant():
    unit = statustypes.UnitStatus(
        workload_status=statustypes.StatusInfo(current="blocked", message="why"),
        juju_status=statustypes.StatusInfo(current="idle"),
    )
    application = statustypes.AppStatus(
        "local:tester", "local", "tester", 0, False, units={f"{APP}/0": unit, f"{APP}/1": unit}
    )
    status = jubilant.Status(like(statustypes.ModelStatus), {}, {APP: application})
    cli = like(jubilant.Juju, model="controller:lab")
    cli.status.return_value = status
    cli.wait.side_effect = lambda ready, **_: ready(status) or pytest.fail("it never settles")
    cli.run.return_value = jubilant.Task("1", "completed", results={"answer": "fits"})
    yield Jubilant(cli, CHARM)


@contextlib.contextmanager
def with_pytest_operator():
    action = like(juju.action.Action, status="completed", results={"answer": "fits"})
    action.wait.return_value = action
    unit = like(juju.unit.Unit, name="a", workload_status="blocked", workload_status_message="why")
    unit.run_action.return_value = action
    application = like(juju.application.Application, units=[unit, unit])
    model = like(juju.model.Model, applications={APP: application})
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        yield PytestOperator(like(OpsTest, model=model, model_name="lab"), loop, CHARM)


@pytest.mark.parametrize("connected", [with_jubilant, with_pytest_operator])
def test_every_method_fits_its_library(connected, monkeypatch):
    node = mock.Mock(**{"status.nodeInfo.kubeletVersion": "v1.34.1"})
    objects = {
        Pod: [Pod.from_dict({"metadata": {"name": "tester-0"}})],
        Node: [node],
    }
    client = mock.create_autospec(lightkube.Client)
    client.return_value.list.side_effect = lambda kind, **_: objects[kind]
    monkeypatch.setattr(real.lightkube, "Client", client)

    with connected() as backend:
        spy = mock.Mock(wraps=backend)
        spy.deploy()
        spy.trust(True)
        spy.trust(False)
        spy.config({"set": "1", "reset": None})
        spy.scale(2)
        spy.refresh()
        assert spy.run("check-resources", options="") == {"answer": "fits"}
        assert spy.statuses() == [Status("blocked", "why")] * 2
        assert [pod["metadata"]["name"] for pod in spy.pods()] == ["tester-0"]
        assert spy.can_resize()
    assert backend.namespace == "lab"
    assert {name for name, *_ in spy.method_calls} == Backend.__abstractmethods__
