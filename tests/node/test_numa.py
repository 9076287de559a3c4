"""The NUMA rule against the real topology manager, in a second guest. It runs with --numa."""

import json
import re

import ops
import pytest
import yaml

from tests.functional.preflight.hardware.test_numa import CRD, GROUP, install
from tests.sandbox import binaries

from .harness import juju, pods
from .harness.cluster import NODE, NodeCluster, started
from .test_kubelet_settings import GUARANTEED, STATIC_MANAGERS


@pytest.fixture
def cluster():
    with started(binaries.kubernetes_version(), zones=2) as folder, NodeCluster(folder) as cluster:
        cluster.reset(**STATIC_MANAGERS, topologyManagerPolicy="single-numa-node")
        yield cluster


def publish_zones(cluster):
    """Do an exporter's job, from the memory manager's state. Return the largest zone's bytes."""
    state = json.loads(cluster.shell.run("cat /var/lib/kubelet/memory_manager_state"))
    zones = {name: zone["memoryMap"]["memory"] for name, zone in state["machineState"].items()}
    fields = {"capacity": "total", "allocatable": "allocatable", "available": "free"}
    topology = {
        "apiVersion": f"{GROUP}/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": NODE},
        "attributes": [
            {"name": "topologyManagerPolicy", "value": "single-numa-node"},
            {"name": "topologyManagerScope", "value": "container"},
        ],
        "zones": [
            {
                "name": f"node-{name}",
                "type": "Node",
                "resources": [{"name": "memory", **{k: str(zone[v]) for k, v in fields.items()}}],
            }
            for name, zone in zones.items()
        ],
    }
    install(cluster, yaml.safe_load(CRD.read_text()), topology)
    return max(zone["allocatable"] for zone in zones.values())


def test_memory_beyond_any_zone_is_refused_as_the_kubelet_would(cluster):
    app = juju.deploy(cluster, config=GUARANTEED, charm_limits=GUARANTEED)
    running = app.identity()
    largest = publish_zones(cluster)
    too_much = f"{(largest >> 20) + 1}Mi"

    (hook,) = app.config({"memory": too_much}, settle=False)

    assert (hook.status.name, hook.writes) == ("blocked", [])
    amounts = re.match(r"memory (.+) fits no NUMA zone: at most (.+) in one", hook.status.message)
    assert amounts[1] != amounts[2]
    assert app.identity() == running
    limits = {**GUARANTEED, "memory": too_much}
    cluster.add_pod("too-much", containers=[pods.container(resources={"limits": limits})])
    rejected = cluster.wait_for_pod("too-much", lambda pod: pod["status"]["phase"] == "Failed")
    assert rejected["status"]["reason"] in ("TopologyAffinityError", "UnexpectedAdmissionError")

    app.config({"memory": "1500Mi"})

    assert app.status() == ops.ActiveStatus()
    assert int(app.cgroup("memory.max")) == 1500 << 20
    assert app.cgroup("cpuset.mems") in ("0", "1")
