"""The hook and the guard are killed after each write, and overtaken before it."""

import pytest

from tests.functional.charm.operating import ACTIVE, is_write
from tests.sandbox import wait_for
from tests.sandbox.jobs import JobRunner

from . import stranding as s


def in_order(statefulset):
    """This controller never replaces a Pending pod."""
    statefulset["spec"]["podManagementPolicy"] = "OrderedReady"


def assert_is_rolled_back(app, before):
    s.wait_for_rollback(app)
    s.wait_for_no_guard(app)
    assert (app.status(), app.resources(), app.resources(unit=0)) == (s.NO_ROOM, before, before)
    assert len(s.events(app)) == 1


def test_the_guard_is_killed_after_each_write(juju, proxy):
    app = s.deploy(juju, customize=in_order)
    before, killed = app.resources(), []

    def is_a_new_write(request):
        return request.is_write and request.path not in killed

    with JobRunner(juju.cluster, proxy=proxy) as runner:

        def kill():
            killed.append(proxy.requests[-1].path)
            runner.kill()

        proxy.after(kill, when=is_a_new_write, times=None)
        s.strand(app)
        assert_is_rolled_back(app, before)
    assert [path.split("/")[-2] for path in killed] == ["statefulsets", "events", "pods"]


def test_the_guard_outlasts_faults_and_reads_its_token_again(juju, proxy):
    app = s.deploy(juju)
    before = app.resources()
    s.strand(app)
    s.wait_until_pending(app)
    with JobRunner(juju.cluster, proxy=proxy) as runner:

        def spoil_token():
            for container in runner.containers.values():
                tokens[container.folder / "token"] = (container.folder / "token").read_text()
                (container.folder / "token").write_text("expired")

        tokens = {}
        proxy.before(spoil_token)
        for fault in ("reset", "not-json", 404, 503, "cut-off"):
            proxy.inject(fault, when=lambda request: "statefulsets" in request.path)
        proxy.inject("lost-reply", when=is_write)
        wait_for(lambda: "Unauthorized" in runner.log, lambda: runner.log)
        for path, token in tokens.items():
            path.write_text(token)
        assert_is_rolled_back(app, before)


@pytest.mark.parametrize("written", ["jobs", "statefulsets"])
def test_the_hook_is_killed_after_each_write(juju, proxy, written):
    app = s.deploy(juju)
    before, app.proxy = app.resources(), proxy

    def is_target(request):
        is_change = b'"3Gi"' in (request.body or b"") and b"previous" in request.body
        return request.is_write and written in request.path and (written == "jobs" or is_change)

    proxy.after(app.kill, when=is_target)
    with JobRunner(juju.cluster):
        assert app.config(s.LARGE, settle=False)[0].killed
        if written == "jobs":
            app.fire("config-changed")
        assert len(s.jobs(app)) == 1
        s.take_the_room(app)
        assert_is_rolled_back(app, before)


def test_a_guard_whose_change_is_never_written_gives_way(juju, proxy):
    app = s.deploy(juju)
    app.proxy = proxy
    proxy.after(app.kill, when=lambda request: request.is_write and "jobs" in request.path)
    with JobRunner(juju.cluster):
        app.config(s.LARGE, settle=False)
        app.config({"memory": "2Gi", "memory-request": "2Gi", "resource-rollback": "1h"})
        s.wait_for_no_guard(app)
    assert app.status() == ACTIVE


@pytest.mark.parametrize("written", ["statefulsets", "events", "pods"])
def test_a_hook_is_killed_as_it_takes_a_change_back(juju, proxy, written):
    app = s.deploy(juju, units=2, customize=in_order)
    before = app.resources()
    s.strand(app)
    s.wait_until_pending(app, 1)
    app.proxy = proxy
    proxy.after(app.kill, when=lambda request: request.is_write and f"/{written}/" in request.path)
    wait_for(lambda: app.fire("update-status").killed)
    app.fire("update-status")
    s.settle(app)
    assert (app.statuses(), app.resources(unit=1)) == ([s.NO_ROOM] * 2, before)
    assert len(s.events(app)) == 1


@pytest.mark.parametrize("rival", ["config", "refresh", "hook"])
def test_the_guard_is_overtaken_just_before_it_writes(juju, proxy, rival):
    app = s.deploy(juju, units=2)
    s.strand(app)
    s.wait_until_pending(app, 1)

    def overtake():
        if rival == "refresh":
            app.refresh(image_tag="2", settle=False)
        else:
            newer = {"memory": "2Gi", "memory-request": "1Gi", "resource-rollback": "1h"}
            app.config(newer if rival == "config" else {}, settle=False)
        overtaken.append(True)

    overtaken = []
    proxy.before(overtake, when=is_write)
    with JobRunner(juju.cluster, proxy=proxy):
        wait_for(lambda: overtaken)
        s.settle(app)
        s.wait_for_no_guard(app)
    memory, status = ("2Gi", ACTIVE) if rival == "config" else ("1Gi", s.NO_ROOM)
    assert [hook.status for hook in app.fire_all("update-status")] == [status] * 2
    for pod in app.pods().values():
        workload = pod["spec"]["containers"][1]
        assert workload["resources"]["limits"] == {"memory": memory}
        assert workload["image"].endswith(":2" if rival == "refresh" else ":1")
    assert len(s.events(app)) == (rival != "config")
