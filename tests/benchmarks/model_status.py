"""`juju-resource-patch status` for a model of 30 applications, beside a model of one.

python -m tests.benchmarks.model_status [--applications 30] [--units 2] [--rounds 5]

Both models are in one cluster. Each round runs the installed command on each of them, and the ratio
is the median over the rounds.
"""

import argparse
import statistics
import tempfile
import time

from tests.functional.cli.command import Operator, apply, finished, settled, sized
from tests.sandbox import Cluster, Juju


def deploy(juju, applications, units):
    apps = [juju.deploy(name=f"app-{n}", units=0, settle=False) for n in range(applications)]
    for app in apps:
        apply(app, sized({"cpu": "100m", "memory": "512Mi"}, {"memory": "1Gi"}))
        app.scale(units, settle=False)
    for app in apps:
        settled(app)


def measure(cluster, home, model, applications):
    """Return the seconds and the requests of one run."""
    operator = Operator(home, cluster.kubeconfig())
    with cluster.recording() as requests:
        started = time.perf_counter()
        result = finished(operator.start("status", "-m", model))
        seconds = time.perf_counter() - started
    assert (result.code, result.out.count(" ok\n")) == (0, applications), result
    return seconds, len(requests)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--applications", type=int, default=30)
    parser.add_argument("--units", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    models = {"small": 1, "large": options.applications}
    with Cluster() as cluster, tempfile.TemporaryDirectory() as home:
        for _ in range(3):
            cluster.add_node(cpu="16", memory="64Gi")
        for model, applications in models.items():
            deploy(Juju(cluster, model), applications, options.units)
        rounds = [
            [measure(cluster, home, *each) for each in models.items()]
            for _ in range(options.rounds)
        ]
    for applications, runs in zip(models.values(), zip(*rounds, strict=True), strict=True):
        seconds = statistics.median(seconds for seconds, _ in runs)
        print(f"{applications} applications: {seconds:.2f} s, {runs[-1][1]} requests")
    ratio = statistics.median(many[0] / one[0] for one, many in rounds)
    print(f"{ratio:.2f}x the time of one (target 2)")


if __name__ == "__main__":
    main()
