"""The stories on Juju 3.6 or 4, through jubilant."""

from . import APP, UNITS, Status
from .real import IDLE_SECONDS, MODEL_CONFIG, RESOURCES, SETTLED, TIMEOUT, RealJuju


class Jubilant(RealJuju):
    def __init__(self, juju, charm):
        self._juju = juju
        self._charm = charm
        self._units = UNITS
        self.namespace = juju.model.rpartition(":")[2]

    def deploy(self):
        self._juju.model_config(MODEL_CONFIG)
        self._juju.deploy(self._charm, APP, num_units=UNITS, resources=RESOURCES)
        self._settle()

    def trust(self, is_trusted):
        self._juju.trust(APP, remove=not is_trusted, scope="cluster")
        self._settle()

    def config(self, options):
        values = {option: value for option, value in options.items() if value is not None}
        self._juju.config(APP, values, reset=sorted(options.keys() - values.keys()))
        self._settle()

    def scale(self, units):
        self._juju.cli("scale-application", APP, str(units))
        self._units = units
        self._settle()

    def refresh(self):
        self._juju.refresh(APP, path=self._charm, resources=RESOURCES)
        self._settle()

    def run(self, action, **params):
        return self._juju.run(f"{APP}/0", action, params, wait=TIMEOUT).results

    def statuses(self):
        units = sorted(self._juju.status().apps[APP].units.items())
        found = (unit.workload_status for _, unit in units)
        return [Status(each.current, each.message) for each in found]

    def _settle(self):
        def is_settled(status):
            units = status.apps[APP].units.values() if APP in status.apps else ()
            return len(units) == self._units and all(
                unit.juju_status.current == "idle" and unit.workload_status.current in SETTLED
                for unit in units
            )

        self._juju.wait(is_settled, delay=2, successes=IDLE_SECONDS // 2, timeout=TIMEOUT)
