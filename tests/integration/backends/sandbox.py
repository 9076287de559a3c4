"""The stories on the sandbox: a real control plane, with stand-ins for Juju and the kubelet."""

from tests.functional.reconcile.faults.preludes import HASTY
from tests.sandbox import TESTER, wait_for
from tests.sandbox.jobs import JobRunner

from . import APP, UNITS, Backend, Status


class Sandbox(Backend):
    def __init__(self, juju):
        self._juju = juju
        juju.cluster.add_node(cpu="4", memory="8Gi")

    def deploy(self, trust=False):
        self._app = self._juju.deploy(TESTER, APP, units=UNITS, trust=trust, prelude=HASTY)

    def trust(self, is_trusted):
        (self._app.trust if is_trusted else self._app.untrust)()

    def config(self, options):
        self._app.config(options, settle=False)
        if not self._app.settle(patience=0.5):
            with JobRunner(self._juju.cluster):
                wait_for(lambda: self._app.settle(patience=0.5), "the guard to act")
            self._app.fire_all("update-status")

    def scale(self, units):
        assert self._app.scale(units)

    def refresh(self):
        assert self._app.refresh(TESTER)

    def run(self, action, **params):
        hook = self._app.run(action, params)
        assert hook.failure is None
        return hook.results

    def statuses(self):
        return [Status(each.name, each.message) for each in self._app.statuses()]

    def pods(self):
        return list(self._app.pods().values())

    def can_resize(self):
        return self._juju.cluster.plane.minor >= 33
