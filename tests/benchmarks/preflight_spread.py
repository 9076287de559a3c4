"""The pre-flight for 60 units that are spread over zones and hosts, beside 60 that are not.

python -m tests.benchmarks.preflight_spread [--nodes 30] [--rounds 7]
"""

import argparse
import statistics

from resource_patch._preflight.check_rollout import check_rollout
from tests.functional.preflight.asking import HOSTNAME, ZONE, change_of, patch_of, starting_with
from tests.sandbox import Cluster, Juju

from .preflight_scale import timed

UNITS = 60


def deploy(cluster, name, keys):
    selector = {"matchLabels": {"app.kubernetes.io/name": name}}
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    constraints = [{**rule, "topologyKey": key} for key in keys]
    customize = starting_with({"memory": "1000Mi"}, topologySpreadConstraints=constraints)
    app = Juju(cluster).deploy(name=name, units=UNITS, customize=customize)
    api, change = app.api(), change_of(app, patch_of({"memory": "1100Mi"}))

    def check():
        verdict = check_rollout(api, change)
        assert verdict.fits, verdict.report()

    return check


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with Cluster() as cluster:
        for number in range(options.nodes):
            cluster.add_node(memory="16Gi", labels={ZONE: f"zone-{number % 3}"})
        checks = deploy(cluster, "spread", (ZONE, HOSTNAME)), deploy(cluster, "plain", ())
        times = [[timed(check) for check in checks] for _ in range(options.rounds)]
    spread, plain = (statistics.median(each) for each in zip(*times, strict=True))
    ratio = statistics.median(one / other for one, other in times)
    print(f"spread {spread:.2f} s, not spread {plain:.2f} s: {ratio:.2f}x (target 3)")


if __name__ == "__main__":
    main()
