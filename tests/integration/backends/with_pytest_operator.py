"""The stories on Juju 3.6, through pytest-operator. Its python-libjuju refuses Juju 4."""

import time

from . import APP, UNITS, Status
from .real import IDLE_SECONDS, MODEL_CONFIG, RESOURCES, SETTLED, TIMEOUT, RealJuju


class PytestOperator(RealJuju):
    def __init__(self, ops_test, loop, charm):
        self._ops_test = ops_test
        self._model = ops_test.model
        self._await = loop.run_until_complete
        self._charm = str(charm)
        self._units = UNITS
        self.namespace = ops_test.model_name

    @property
    def _app(self):
        return self._model.applications[APP]

    def deploy(self):
        self._await(self._model.set_config(MODEL_CONFIG))
        self._await(self._model.deploy(self._charm, APP, num_units=UNITS, resources=RESOURCES))
        self._settle()

    def trust(self, is_trusted):
        remove = () if is_trusted else ("--remove",)
        self._await(self._ops_test.juju("trust", APP, "--scope=cluster", *remove, check=True))
        self._settle()

    def config(self, options):
        if values := {option: value for option, value in options.items() if value is not None}:
            self._await(self._app.set_config(values))
        if reset := sorted(options.keys() - values.keys()):
            self._await(self._app.reset_config(reset))
        self._settle()

    def scale(self, units):
        self._await(self._app.scale(units))
        self._units = units
        self._settle()

    def refresh(self):
        self._await(self._app.refresh(path=self._charm, resources=RESOURCES))
        self._settle()

    def run(self, action, **params):
        started = self._await(self._sorted_units()[0].run_action(action, **params))
        finished = self._await(started.wait())
        assert finished.status == "completed", finished.results
        return {key: value for key, value in finished.results.items() if key != "return-code"}

    def statuses(self):
        units = self._sorted_units()
        return [Status(unit.workload_status, unit.workload_status_message) for unit in units]

    def _sorted_units(self):
        return sorted(self._app.units, key=lambda unit: unit.name)

    def _settle(self):
        deadline = time.monotonic() + TIMEOUT
        while True:
            idle = self._model.wait_for_idle(
                [APP],
                idle_period=IDLE_SECONDS,
                wait_for_exact_units=self._units,
                raise_on_error=False,
                timeout=TIMEOUT,
            )
            self._await(idle)
            if all(status.name in SETTLED for status in self.statuses()):
                return
            assert time.monotonic() < deadline, self.statuses()
