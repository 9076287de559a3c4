"""What the library adds to a hook with nothing to do: whole processes, in pairs beside the floor.

The floor is a charm that imports ops and lightkube, makes the same two reads and sets a status.
A charm with no library, which makes no request, is the limit. All run from compiled bytecode, as
a charm does after its first hook.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import textwrap

import ops

from tests.sandbox import Cluster, Juju

CHARM = """
import ops
{imports}

class Charm(ops.CharmBase):
    def __init__(self, framework):
        super().__init__(framework)
        framework.observe(self.on.collect_unit_status, self.on_collect_status)
{body}

ops.main(Charm)
"""
STATUS = """
def on_collect_status(self, event):
    event.add_status(self.resources.get_status())
"""
FLOOR = (
    """
import logging
import os
import lightkube
from lightkube.resources.apps_v1 import StatefulSet
from lightkube.resources.core_v1 import Pod

# The library logs no request either.
for name in ("httpx", "httpx2", "httpcore", "httpcore2"):
    logging.getLogger(name).setLevel(logging.WARNING)
""",
    """
def on_collect_status(self, event):
    config = lightkube.KubeConfig.from_service_account(os.path.abspath("../serviceaccount"))
    client = lightkube.Client(config, trust_env=False)
    client.get(StatefulSet, self.app.name)
    list(client.list(Pod, labels={"app.kubernetes.io/name": self.app.name}))
    event.add_status(ops.ActiveStatus())
""",
)
DROP_IN = (
    "from charms.observability_libs.v0 import kubernetes_compute_resources_patch as library",
    """
    self.resources = library.KubernetesComputeResourcesPatch(
        self, "workload", resource_reqs_func=self.wanted
    )

def wanted(self):
    limits = {"cpu": self.config.get("cpu"), "memory": self.config.get("memory")}
    return library.adjust_resource_requirements(limits, {"cpu": "250m", "memory": "200Mi"})
"""
    + STATUS,
)
FROM_CONFIG = (
    "import resource_patch",
    """
    self.resources = resource_patch.ResourcePatch.from_config(
        self, "workload", default_requests={"cpu": "250m", "memory": "200Mi"}
    )
"""
    + STATUS,
)
SPEC = (
    "import resource_patch",
    """
    self.resources = resource_patch.ResourcePatch(self, self.spec)

def spec(self):
    workload = resource_patch.ContainerSpec(
        requests={"cpu": "250m", "memory": "200Mi"},
        limits={"cpu": self.config.get("cpu"), "memory": self.config.get("memory")},
    )
    return resource_patch.Spec(containers={"workload": workload})
"""
    + STATUS,
)
MAPPING = (
    "import resource_patch",
    """
    self.resources = resource_patch.ResourcePatch(self, self.spec)

def spec(self):
    limits = {"cpu": self.config.get("cpu"), "memory": self.config.get("memory")}
    workload = {"requests": {"cpu": "250m", "memory": "200Mi"}, "limits": limits}
    return {"containers": {"workload": workload}}
"""
    + STATUS,
)
NO_LIBRARY = ("", STATUS.replace("self.resources.get_status()", "ops.ActiveStatus()"))
# Each with its target. The floor beside itself shows the noise.
CASES = {
    "floor": (FLOOR, None),
    "no library": (NO_LIBRARY, None),
    "drop-in": (DROP_IN, 1.0),
    "from_config": (FROM_CONFIG, 1.0),
    "mapping": (MAPPING, 1.0),
    "Spec callback": (SPEC, 1.1),
}
FIND_ACCOUNT = """
from resource_patch._kube import transport
transport.SERVICE_ACCOUNT = "../serviceaccount"
"""


def deploy(juju, name, charm, bytecode):
    imports, body = charm
    source = CHARM.format(imports=imports, body=textwrap.indent(body, "    "))
    config = {"cpu": "1", "memory": "1Gi"}
    app = juju.deploy(source, name, options=config.keys(), config=config)
    app.fresh, app.env = True, {"PYTHONPYCACHEPREFIX": bytecode}
    if charm is not DROP_IN:  # Its interface has one of lightkube's classes.
        app.env["SANDBOX_WITHOUT_LIGHTKUBE"] = "1"
        app.prelude = FIND_ACCOUNT if "resource_patch" in imports else ""
    measure(app)  # This one compiles.
    return app


def measure(app):
    """Return the wall time and the CPU time of one update-status."""
    before = children_cpu()
    hook = app.fire("update-status")
    assert hook.status == ops.ActiveStatus(), hook.status
    reads = ["GET", "GET"] if "lightkube" in hook.modules or app.prelude else []
    assert [request.method for request in hook.requests] == reads, hook.requests
    return hook.seconds, children_cpu() - before


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(floor, app, pairs):
    """Return each pair's measurements, floor first. The two take turns at going first."""
    results = []
    for number in range(pairs):
        taken = {each: measure(each) for each in ((floor, app), (app, floor))[number % 2]}
        results.append((taken[floor], taken[app]))
    return results


def summary(results, index):
    floor, case = ([pair[side][index] for pair in results] for side in (0, 1))
    low, median, high = statistics.quantiles([b / a for a, b in zip(floor, case, strict=True)])
    times = f"{statistics.median(case) * 1000:.0f}/{statistics.median(floor) * 1000:.0f} ms"
    return f"{median:.3f}x ({low:.2f} to {high:.2f}; {times})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30)
    pairs = max(parser.parse_args().pairs, 2)
    print(f"Python {sys.version.split()[0]}, ops {ops.__version__}, {pairs} pairs each")
    print("Median ratio to the floor (quartiles; median times)")
    print(f"{'':15}{'target':8}{'wall':38}CPU")
    with Cluster() as cluster, tempfile.TemporaryDirectory() as bytecode:
        cluster.add_node()
        juju = Juju(cluster)
        floor = deploy(juju, "floor", FLOOR, bytecode)
        for number, (name, (charm, target)) in enumerate(CASES.items()):
            results = compare(floor, deploy(juju, f"case{number}", charm, bytecode), pairs)
            wall, cpu = summary(results, 0), summary(results, 1)
            print(f"{name:15}{f'{target}x' if target else '':8}{wall:38}{cpu}", flush=True)


if __name__ == "__main__":
    main()
