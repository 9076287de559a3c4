"""Each way in which charms' unit tests mock the old library, alone and together."""

import contextlib
import itertools
import pathlib
from unittest import mock

import lightkube
import ops
import pytest
from lightkube.config import kubeconfig

from charms.observability_libs.v0 import kubernetes_compute_resources_patch as library
from resource_patch.testing import FakeCluster

from .drivers import UnderHarness
from .gated_charm import GatedCharm
from .old_charm import OldCharm

Patch = library.KubernetesComputeResourcesPatch
MODULE = library.__name__
ACTIVE = ops.ActiveStatus()


class NothingToSet(OldCharm):
    def requests(self):
        return None


def namespace():
    return mock.patch.object(Patch, "_namespace", "test-namespace")


def patch_method():
    return mock.patch.object(Patch, "_patch", lambda *_: True)


def client():
    return mock.patch("lightkube.core.client.GenericSyncClient")


@contextlib.contextmanager
def patcher_class():
    with mock.patch(f"{MODULE}.ResourcePatcher", autospec=True) as kind:
        kind.return_value.is_failed.return_value = (False, "")
        kind.return_value.is_in_progress.return_value = False
        yield kind


def retry_stop():
    return mock.patch.object(Patch, "PATCH_RETRY_STOP", mock.PropertyMock(return_value=object()))


def api_error():
    response = mock.Mock(status_code=500)
    response.json.return_value = {"code": 500, "message": "the server is away"}
    return lightkube.ApiError(response=response)


@contextlib.contextmanager
def all_of(*styles):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(style()) for style in styles]


@pytest.fixture(params=["on a laptop", "with only the variables", "in some other pod"])
def surroundings(request, monkeypatch):
    if request.param != "on a laptop":
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "9")  # No test here may connect at all.
    if request.param == "in some other pod":
        write_service_account("ci-runners")


def write_service_account(namespace):
    folder = pathlib.Path(kubeconfig.SERVICE_ACCOUNT)
    folder.mkdir()
    for name, text in {"namespace": namespace, "token": "unused", "ca.crt": ""}.items():
        (folder / name).write_text(text)


STYLES = (namespace, patch_method, client, patcher_class)
MIXES = [mix for size in range(1, 5) for mix in itertools.combinations(STYLES, size)]


def names(mix):
    return "+".join(style.__name__ for style in mix)


@pytest.mark.parametrize("mix", MIXES, ids=names)
def test_any_mix_of_mocks_is_active_and_quiet(drive, surroundings, mix):
    with all_of(*mix):
        charm = drive(OldCharm)
        for hook in ("config_changed", "update_status"):
            assert charm.fire(hook, {"memory": "1Gi"}) == ACTIVE
            assert charm.charm.ready is True
            assert charm.charm.failures == []


@pytest.mark.parametrize("mix", [mix for mix in MIXES if patcher_class not in mix], ids=names)
def test_an_invalid_value_is_still_refused(drive, mix):
    message = "Invalid limits spec: memory '2g' could be decimal or binary; write 2G or 2Gi"
    with all_of(*mix):
        charm = drive(OldCharm)
        assert charm.configure({"memory": "2g"}) == ops.BlockedStatus(message)
    assert charm.charm.ready is False
    assert charm.charm.failures == ([] if patch_method in mix else [message])


@pytest.mark.parametrize("mix", [mix for mix in MIXES if patcher_class not in mix], ids=names)
def test_under_mocks_a_failure_neither_covers_nor_marks_a_status(drive, mix):
    with all_of(*mix):
        charm = drive(GatedCharm)
        assert not charm.configure({"memory": "2g"}).message.endswith("[resources]")
        assert charm.fire("leader_elected") == ops.ActiveStatus("leading")
        assert not charm.charm.has_started


def test_mocked_client_with_nothing_to_set(drive, surroundings):
    with all_of(namespace, client):
        charm = drive(NothingToSet)
        assert charm.fire() == ACTIVE
    assert charm.charm.failures == []


@pytest.mark.parametrize("mix", [(namespace,), (client,), (patcher_class,)], ids=names)
def test_mocks_that_cover_only_the_setup_still_hold(surroundings, mix):
    with UnderHarness(OldCharm) as charm:
        with all_of(*mix):
            charm.begin()
        assert charm.fire() == ACTIVE
        assert charm.charm.failures == []


def test_without_mocks_or_a_cluster_the_status_says_so(drive):
    charm = drive(OldCharm)
    status = charm.fire()
    assert status.name == "blocked" and "no Kubernetes service account" in status.message
    assert charm.charm.failures == [status.message]


def test_the_service_accounts_own_namespace_is_no_mock(drive):
    write_service_account("test-namespace")
    with namespace():
        assert "KUBERNETES_SERVICE_HOST" in drive(OldCharm).fire().message


@pytest.mark.parametrize(
    "replacement",
    ["test", mock.PropertyMock(return_value="test"), property(lambda _: "test")],
    ids=["text", "PropertyMock", "property"],
)
def test_any_replaced_namespace_is_a_mock_and_reaches_the_patcher(drive, replacement):
    with mock.patch.object(Patch, "_namespace", replacement):
        assert drive(OldCharm).fire() == ACTIVE
        with patcher_class() as kind:
            charm = drive(OldCharm)
            charm.fire()
    kind.assert_called_once_with("test", "demo", "workload")
    assert charm.charm.resources.patcher is kind.return_value


@pytest.mark.parametrize("hook", ["config_changed", "update_status", "upgrade_charm", "start"])
def test_patch_is_called_once_for_each_observed_event(drive, hook):
    class Refreshing(OldCharm):
        def refresh_events(self):
            return [self.on.upgrade_charm, self.on.config_changed, self.on.upgrade_charm]

    with mock.patch.multiple(Patch, _namespace="test", _patch=mock.DEFAULT) as mocks:
        drive(Refreshing).fire(hook)
    assert mocks["_patch"].mock_calls == ([] if hook == "start" else [mock.call()])


@pytest.mark.parametrize("style", [patch_method, patcher_class])
def test_with_the_work_replaced_nothing_is_written(drive, style):
    with FakeCluster(deployed=False) as cluster:
        drive(NothingToSet).fire()
        with style():
            drive(OldCharm).configure({"memory": "1Gi"})
    assert cluster.applied() == {"requests": {}, "limits": {}}


def test_a_fake_cluster_wins_over_left_over_mocks(drive):
    with all_of(namespace, client), FakeCluster(room={"memory": "128Mi"}):
        assert "fits no node" in drive(OldCharm).fire().message


def test_public_methods_can_be_replaced(drive):
    blocked = ops.BlockedStatus("by the test")
    with mock.patch.multiple(
        Patch,
        _namespace="test",
        _patch=mock.MagicMock(return_value=None),
        get_status=mock.MagicMock(return_value=blocked),
        is_ready=lambda *_: "mocked",
    ):
        charm = drive(OldCharm)
        assert charm.fire() == blocked
    assert charm.charm.ready == "mocked"


@pytest.mark.parametrize("whole_class", [True, False])
@pytest.mark.parametrize(
    ("failed", "in_progress", "expected"),
    [
        ((False, ""), False, ACTIVE),
        ((False, ""), True, ops.WaitingStatus("waiting for resources patch to apply")),
        ((True, "no good"), True, ops.BlockedStatus("no good")),
    ],
)
def test_the_status_follows_a_mocked_patcher(drive, whole_class, failed, in_progress, expected):
    methods = {
        "is_failed": mock.Mock(return_value=failed),
        "is_in_progress": mock.Mock(return_value=in_progress),
    }
    with contextlib.ExitStack() as stack:
        stack.enter_context(namespace())
        kind = library.ResourcePatcher
        target = stack.enter_context(patcher_class()).return_value if whole_class else kind
        stack.enter_context(mock.patch.multiple(target, **methods))
        charm = drive(OldCharm)
        assert charm.fire() == expected
    methods["is_failed"].assert_called_with(charm.charm.wanted)


def test_a_patcher_with_no_return_values_means_success(drive):
    with mock.patch(f"{MODULE}.ResourcePatcher", autospec=True):
        charm = drive(OldCharm)
        assert charm.fire() == ACTIVE
    assert charm.charm.ready is True


def test_is_ready_follows_a_mocked_patcher(drive):
    with patcher_class() as kind:
        kind.return_value.is_ready.return_value = False
        charm = drive(OldCharm)
        charm.fire()
    assert charm.charm.ready is False
    assert kind.return_value.is_ready.call_args.args[0] == "demo-0"


@pytest.mark.parametrize("whole_class", [True, False])
@pytest.mark.parametrize(("errors", "failures"), [(0, []), (1, []), (2, ["the server is away"])])
def test_patch_goes_through_apply_and_survives_one_error(drive, whole_class, errors, failures):
    with contextlib.ExitStack() as stack:
        stack.enter_context(all_of(namespace, client, retry_stop))
        stack.enter_context(mock.patch(f"{MODULE}.PATCH_RETRY_STOP", object()))
        if whole_class:
            apply = stack.enter_context(patcher_class()).return_value.apply
        else:
            apply = stack.enter_context(mock.patch(f"{MODULE}.ResourcePatcher.apply"))
        apply.side_effect = [*(api_error() for _ in range(errors)), None]
        charm = drive(OldCharm)
        charm.configure({"memory": "1Gi"})
        heard = list(charm.charm.failures)
        charm.fire("update_status")  # The old library made no call here, so no answer is left.
    wanted = library.ResourceRequirements(
        limits={"memory": "1Gi"}, requests={"cpu": "0.25", "memory": "200Mi"}
    )
    assert apply.mock_calls == [mock.call(wanted)] * min(errors + 1, 2)
    assert heard == failures


def test_a_replaced_apply_gets_the_update_status_that_the_charm_asked_for(drive):
    class Refreshing(OldCharm):
        def refresh_events(self):
            return self.on.update_status

    with patcher_class() as kind:
        drive(Refreshing).fire("update_status")
    kind.return_value.apply.assert_called_once()


def test_the_patcher_can_be_replaced_on_a_living_charm():
    with namespace(), UnderHarness(OldCharm) as charm:
        charm.fire()
        with mock.patch.object(charm.charm.resources, "patcher") as instance:
            charm.fire()
        assert instance.apply.call_count == 1
        assert type(charm.charm.resources.patcher) is library.ResourcePatcher
        with patcher_class() as kind:
            charm.fire()
        assert kind.return_value.apply.call_count == 1


def test_a_patcher_made_by_hand_on_a_mocked_client(surroundings):
    wanted = library.ResourceRequirements(limits={"memory": "1Gi"})
    with client():
        patcher = library.ResourcePatcher("test", "demo", "workload")
    patcher.apply(wanted)
    assert patcher.is_failed(lambda: wanted) == (False, "")
    assert not patcher.is_in_progress()
    assert patcher.is_patched(wanted) and patcher.is_ready("demo-0", wanted)
    assert patcher.get_templated() == patcher.get_actual("demo-0") == library.ResourceRequirements()
