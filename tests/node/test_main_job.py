"""The main job, with every hook inside the real container `charm`."""

import ops

from tests.sandbox import TESTER
from tests.sandbox.charms import Charm

from .harness import build, in_container, pods


def test_juju_config_sizes_a_real_container_and_never_strands_it(cluster, tmp_path):
    venv = in_container.install_wheel(tmp_path, build.debian_packages())
    app = in_container.ApplicationWithRealHooks(cluster, Charm.load(TESTER), venv)
    app.start(config={"workload-memory": "0.9Gi"})

    # 0.9Gi is 966367641.6 bytes, and the kernel rounds a limit down to whole pages.
    assert int(app.cgroup("memory.max")) == 966367642 // 4096 * 4096
    assert app.status() == ops.ActiveStatus()
    running = app.identity()

    hook = app.fire("update-status")
    assert hook.status == ops.ActiveStatus()
    # These are the requests that the server logged under a token that is bound to this pod.
    # While the change is unproven, it may also look for evictions.
    requests = [each for each in hook.requests if not each.path.endswith("/events")]
    assert [request.method for request in requests] == ["GET", "GET"]

    too_much = {"workload-memory": "900Gi", "workload-memory-request": "900Gi"}
    (hook,) = app.config(too_much)
    assert (hook.status.name, hook.writes) == ("blocked", [])
    assert "fits no node" in hook.status.message

    # The kubelet would count the charm's own files against this limit.
    files = int(cluster.execute(app.pod(), "du -sm /var/lib/juju", "charm").split()[0])
    assert files > 20
    (hook,) = app.config({**dict.fromkeys(too_much), "workload-ephemeral-storage": "20Mi"})
    assert (hook.status.name, hook.writes) == ("blocked", [])
    assert "charm's own" in hook.status.message

    assert app.identity() == running
    assert pods.is_ready(app.pod())
    assert int(app.cgroup("memory.max")) == 966367642 // 4096 * 4096
    assert int(app.cgroup("memory.max", "charm")) == 1 << 30
    assert pods.restarts(app.pod(), "charm") == 0
    print(f"container charm peaked at {int(app.cgroup('memory.peak', 'charm')) >> 20} MiB")
    print([(hook.name, round(hook.seconds), hook.peak_rss >> 20) for hook in app.hooks])
