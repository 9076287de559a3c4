"""Whatever an operator and the cluster do, every unit's workload ends up started.

SANDBOX_WORKLOAD_SEEDS sets how many random sequences are tried.
"""

import json
import os
import random

import pytest

from tests.sandbox import TESTER, Juju

from .operating import HASTY, patch

SEEDS = range(int(os.environ.get("SANDBOX_WORKLOAD_SEEDS", "1")))
MODES = ("recreate", "in-place", "in-place-or-recreate")


def steps(app, proxy, rng):
    """Each kind of step comes once, and what it breaks stays broken until chance mends it."""

    def configure(memory):
        app.config({"workload-memory": memory, "resize-mode": rng.choice(MODES)})

    def hold(partition):
        strategy = {"updateStrategy": {"rollingUpdate": {"partition": partition}}}
        patch(app, {"spec": strategy}, "refresh")

    def mend():
        proxy.clear()
        hold(0)
        app.trust()

    def resize():
        configure(f"{rng.randrange(200, 900)}Mi")

    def deletion():
        app.delete_pod(rng.randrange(2))

    faults = [
        lambda: configure("900Gi"),
        lambda: configure("2g"),
        app.untrust,
        lambda: proxy.inject(rng.choice(("reset", "not-json")), times=10**6),
        lambda: hold(rng.choice((1, 2))),
    ]
    rng.shuffle(faults)
    for fault in faults:
        yield from (fault, *rng.choice(([deletion], [deletion, resize], [resize, deletion])))
        if rng.random() < 0.7:
            yield mend


def is_running(app, unit):
    return json.loads(app.run("report", unit=unit).results["workload-running"])


@pytest.mark.random
@pytest.mark.parametrize("seed", SEEDS)
def test_every_workload_starts(cluster, proxy, seed):
    cluster.add_node()
    app = Juju(cluster).deploy(TESTER, units=2, prelude=HASTY)
    # The first pods are about to be replaced, so only the second ones start their workload.
    started = [hook for hook in app.hooks if "starting the workload" in hook.log]
    assert sorted(hook.unit for hook in started) == [0, 1], [(h.name, h.status) for h in started]

    app.proxy = proxy
    for number, step in enumerate(steps(app, proxy, random.Random(seed))):
        step()
        assert app.settle()
        for unit in (0, 1):
            if not is_running(app, unit):
                app.fire("update-status", unit)
                assert app.settle()
                assert is_running(app, unit), (number, unit, app.statuses())
