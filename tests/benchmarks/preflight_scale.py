"""The pre-flight on a large cluster, beside two ways of merely listing its pods.

python -m tests.benchmarks.preflight_scale [--nodes 100 1000] [--rounds 5]

Every node is large enough for the worst case's pod, and too full. Each round times all three in
turn; a ratio is the median over the rounds.
"""

import argparse
import concurrent.futures
import statistics
import subprocess
import sys
import time

from resource_patch._preflight.check_rollout import check_rollout
from tests.functional.preflight.asking import ZONE, affinity, change_of, patch_of
from tests.sandbox import EXAMPLE, Cluster, Juju

PODS_PER_NODE = 30
FITS, WORST, TOO_LARGE = "1Gi", "16Gi", "900Gi"


def add_full_node(cluster, number):
    """A node of 64Gi with about 4Gi free, and pods of the size and shape that Deployments make."""
    name = f"node-{number:04}"
    cluster.add_node(name, cpu="16", memory="64Gi", labels={ZONE: f"zone-{number % 3}"})
    for slot in range(PODS_PER_NODE):
        amounts = {"cpu": "250m", "memory": f"{2048 + (number + slot) % 16}Mi"}
        labels = {"app": f"service-{slot}-{number // 5}", "pod-template-hash": "5d8f7c9b6d"}
        apart = affinity("podAntiAffinity", {"app": labels["app"]}) if slot % 10 == 0 else None
        pod = cluster.add_tenant(
            f"service-{slot}-{number}",
            node=name,
            namespace=f"team-{slot % 10}",
            requests=amounts,
            limits=amounts,
            labels=labels,
            managed=False,
            affinity=apart,
            container={"ports": [{"containerPort": 8080}], "env": [{"name": "A", "value": "b"}]},
        )
        (container,) = pod["spec"]["containers"]
        running = {key: container[key] for key in ("name", "image", "resources")}
        running |= {"imageID": "", "ready": True, "restartCount": 0, "allocatedResources": amounts}
        status = {"status": {"phase": "Running", "containerStatuses": [running]}}
        metadata = pod["metadata"]
        cluster.patch("Pod", metadata["name"], status, metadata["namespace"], subresource="status")


def deploy(cluster):
    """One unit, on the first node. Nothing else needs the controllers."""
    for team in range(10):
        cluster.add_namespace(f"team-{team}")
    add_full_node(cluster, 0)
    app = Juju(cluster).deploy(EXAMPLE)
    app.fresh = True
    cluster.plane.stop_controllers()
    return app


def grow(cluster, numbers):
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: add_full_node(cluster, number), numbers))


def list_bare(cluster):
    token = {}
    while token is not None:
        metadata = cluster.request("GET", "/api/v1/pods", limit=500, **token)["metadata"]
        token = {"continue": metadata["continue"]} if metadata.get("continue") else None


def timed(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def measure(cluster, app, rounds):
    """Print the figures for the cluster as it is, and return the worst case's seconds."""
    for label, memory in (("fits", FITS), ("too large", TOO_LARGE), ("worst case", WORST)):
        change, api = change_of(app, patch_of({"memory": memory})), app.api()
        with cluster.recording() as requests:
            started = time.perf_counter()
            verdict = check_rollout(api, change, budget=600)
            seconds = time.perf_counter() - started
        listings = sum(each.method == "GET" and each.path.endswith("/pods") for each in requests)
        print(f"  {label}: {len(requests)} requests, {listings} for pods, {seconds:.2f} s")
        print(f"    {verdict.report().splitlines()[0]}")
        assert verdict.fits == (memory == FITS)

    kubectl = [*cluster.kubectl_command(), "get", "pods", "-A", "-o", "json"]
    contenders = {
        "pre-flight": lambda: check_rollout(api, change, budget=600),
        "bare listing": lambda: list_bare(cluster),
        "kubectl": lambda: subprocess.run(kubectl, stdout=subprocess.DEVNULL, check=True),
    }
    times = [{name: timed(run) for name, run in contenders.items()} for _ in range(rounds)]
    medians = {name: statistics.median(each[name] for each in times) for name in contenders}
    print("  worst case:", ", ".join(f"{name} {value:.2f} s" for name, value in medians.items()))
    for name, target in (("bare listing", 1.5), ("kubectl", 0.35)):
        ratio = statistics.median(each["pre-flight"] / each[name] for each in times)
        print(f"    {ratio:.2f}x {name} (target {target})")

    (hook,) = app.config({"memory": WORST, "memory-request": WORST}, settle=False)
    assert "would fit" in hook.status.message, hook
    print(f"  its whole hook: {hook.seconds:.2f} s, {hook.peak_rss / 2**20:.0f} MiB (target 150)")
    return medians["pre-flight"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with Cluster() as cluster:
        app = deploy(cluster)
        before, seconds_before = 1, None
        for nodes in sorted(options.nodes):
            print(f"{nodes} nodes, {nodes * PODS_PER_NODE} pods")
            grow(cluster, range(before, nodes))
            seconds = measure(cluster, app, options.rounds)
            if seconds_before:
                print(
                    f"  {seconds / seconds_before:.1f}x the time for {nodes / before:g}x the size"
                )
            before, seconds_before = nodes, seconds


if __name__ == "__main__":
    main()
