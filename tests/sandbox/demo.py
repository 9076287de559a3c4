"""The demo: the charm in src/, on a real control plane. Run it with `python3 run.py demo`."""

import signal
import subprocess
import sys
import sysconfig

from resource_patch import Quantity

from . import EXAMPLE, Cluster, Juju, wait_for
from .jobs import JobRunner

# A step returns what it claims to have shown, and the demo fails if that is not so.


def resize(app):
    """A value that fits is applied, and the pod is replaced once."""
    before = app.uids()
    juju_config(app, {"memory": "0.9Gi"})
    return is_active(app, "0.9Gi") and app.uids() != before


def refuse(app):
    """A value that would strand the unit is refused, and the same pod keeps running."""
    before = app.uids()
    juju_config(app, {"memory": "900Gi", "memory-request": "900Gi"})
    return app.status().name == "blocked" and app.uids() == before


def recover(app):
    """A sane value recovers."""
    juju_config(app, {"memory": "2Gi", "memory-request": "1Gi"})
    return is_active(app, "2Gi")


def take_back(app):
    """A value fits, but another pod then takes the room. With no charm running, it is undone."""
    values = {"memory": "6Gi", "memory-request": "6Gi", "resource-rollback": "5s"}
    juju_config(app, values, show=False, settle=False)
    print("  Somebody else's pod takes 4 GiB of the node.")
    app.cluster.add_tenant("neighbour", node="node-1", requests={"memory": "4Gi"})
    app.settle(patience=0)
    show_status(app)
    print("  After 5 s (2 minutes by default), the change's guard takes it back.", flush=True)
    with JobRunner(app.cluster):
        wait_for(lambda: app.settle(patience=0) and not app.cluster.list("Job"))
    show_status(app)
    limits = app.resources(unit=0)["limits"]
    return "rolled back" in app.status().message and limits == {"memory": "2Gi"}


def resize_in_place(app):
    """In place, the running pod is resized and keeps its UID."""
    before = app.uids()
    juju_config(app, {"resize-mode": "in-place", "memory": "3Gi", "memory-request": "1Gi"})
    return is_active(app, "3Gi") and app.uids() == before


def strand(app):
    """With the pre-flight off there is no guard either, so the unit is stranded."""
    juju_config(app, {"resource-preflight": "off", "resize-mode": "recreate"}, show=False)
    juju_config(app, {"memory": "900Gi", "memory-request": "900Gi"}, show=False, settle=False)
    app.settle(patience=1)
    print("  No hook runs in a Pending pod, so a good value cannot bring it back.")
    juju_config(app, {"memory": "3Gi", "memory-request": "1Gi"}, settle=False)
    return app.pod()["status"]["phase"] == "Pending"


def rescue(app):
    """The operator's command brings it back."""
    words = ["juju-resource-patch", "rescue", app.name, "--yes"]
    show_command(" ".join(words))
    environment = {"PATH": sysconfig.get_path("scripts"), "KUBECONFIG": app.cluster.kubeconfig()}
    with app.in_background():
        code = subprocess.run(words, env=environment).returncode
    app.settle()
    show_status(app)
    return code == 0 and is_active(app, "3Gi")


STEPS = (resize, refuse, recover, take_back, resize_in_place, strand, rescue)


def juju_config(app, values, *, show=True, settle=True):
    show_command(f"juju config {app.name} {' '.join(f'{k}={v}' for k, v in values.items())}")
    app.config(values, settle=settle)
    if show:
        show_status(app)


def is_active(app, memory):
    limit = app.resources(unit=0)["limits"]["memory"]
    wanted = Quantity(memory).ceil_units()  # The library rounds up to whole bytes.
    return app.status().name == "active" and Quantity(limit).ceil_units() == wanted


def show_command(command):
    print(f"$ {command}", flush=True)


def show_status(app):
    rows = [("Unit", "Workload", "Pod", "Pod UID", "Message")]
    for unit, pod in app.pods().items():
        status = app.status(unit)
        name = f"{app.name}/{unit}{'*' if unit == app.leader else ''}"
        uid = pod["metadata"]["uid"][:8]
        rows.append((name, status.name, pod["status"]["phase"], uid, status.message))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
    stored = (
        f"{side} {' '.join(f'{name}={amount}' for name, amount in amounts.items())}"
        for side, amounts in reversed(app.resources().items())
    )
    print(f"  The server stored: {', '.join(stored)}", flush=True)


def main():
    cluster = Cluster()
    print(f"Starting Kubernetes {cluster.version}. Juju and the kubelet are stand-ins.", flush=True)
    with cluster:
        cluster.add_node("node-1", cpu="4", memory="8Gi")
        print("\nThe cluster has one node, with 4 CPUs and 8 GiB.")
        show_command("juju deploy ./resource-patch-demo_amd64.charm demo --trust")
        app = Juju(cluster).deploy(EXAMPLE, fresh=True)
        show_status(app)
        for number, step in enumerate(STEPS, 1):
            print(f"\n{number}. {step.__doc__}")
            if not step(app):
                sys.exit(f"That is not what happened. The last hook's log:\n{app.hooks[-1].log}")


def _interrupt(*_):
    for number in _SIGNALS:  # A second one must not cut the clean-up short.
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

if __name__ == "__main__":
    for number in _SIGNALS:
        signal.signal(number, _interrupt)
    try:
        main()
    except KeyboardInterrupt:
        print("\nInterrupted; the sandbox has stopped.", file=sys.stderr)
        sys.exit(130)
    except RuntimeError as error:  # A download failed, or a server did not start.
        sys.exit(str(error))
