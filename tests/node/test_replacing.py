"""Sizing by replacing the pod."""

import json

import ops

from .harness import juju

PAGES = {
    "pod-overrides": json.dumps(
        {"spec": {"volumes": [{"name": "pages", "emptyDir": {"medium": "HugePages"}}]}}
    ),
    "container-overrides": json.dumps({"volumeMounts": [{"name": "pages", "mountPath": "/pages"}]}),
}


def test_amounts_and_huge_pages_reach_the_cgroup(cluster):
    policy = "OverridePolicy(config_allow=['spec.volumes', 'container.volumeMounts'])"
    app = juju.deploy(cluster, f"override_policy={policy}")
    before = app.uids()

    amounts = {"cpu": "0.7505", "cpu-request": "0.25", "memory": "100M", "hugepages-2mi": "16Mi"}
    app.config({**amounts, **PAGES})

    assert app.status() == ops.ActiveStatus()
    assert app.uids() != before
    assert app.cgroup("cpu.max") == "75100 100000"
    assert app.cgroup("cpu.weight") == "10"  # 256 shares, on the scale of cgroup v2.
    assert int(app.cgroup("memory.max")) == 100_000_000 // 4096 * 4096
    assert int(app.cgroup("hugetlb.2MB.max")) == 16 << 20
    cluster.execute(app.pod(), "fallocate -l 16M /pages/file")
    assert int(app.cgroup("hugetlb.2MB.current")) == 16 << 20
    running = app.identity()

    for pages, cause in (("128Mi", "fits no node"), ("0", "pages")):
        (hook,) = app.config({"hugepages-2mi": pages}, settle=False)
        assert (hook.status.name, hook.writes) == ("blocked", [])
        assert cause in hook.status.message
    assert app.identity() == running

    # That is what the second refusal spared us.
    spec = app.statefulset()["spec"]["template"]["spec"]
    cluster.add_pod(
        "no-pages", containers=[{**spec["containers"][1], "resources": {}}], volumes=spec["volumes"]
    )
    event = cluster.wait_for_event("no-pages", "FailedMount")
    assert "no resource request for huge pages" in event["message"]


def test_an_application_that_runs_below_the_memory_floor_is_not_disturbed(cluster):
    app = juju.deploy(cluster, config={"memory": "8Mi", "resource-preflight": "off"})
    assert int(app.cgroup("memory.max")) == 8 << 20  # crun needs less than runc.
    running = app.identity()

    app.config({"resource-preflight": "enforce", "resize-mode": "in-place", "cpu-request": "50m"})

    app.wait_for_status("active")
    assert app.report()["requests"]["cpu"] == "50m"
    assert app.identity() == running
