"""What the two back ends for a real Juju share."""

import shutil
import subprocess

import lightkube
from lightkube.resources.core_v1 import Node, Pod

from tests.staging import NO_CACHES, ROOT, stage_library

from . import APP, Backend

RESOURCES = {"image": "ubuntu:24.04"}
MODEL_CONFIG = {"update-status-hook-interval": "1m"}
TIMEOUT = 900
IDLE_SECONDS = 20
"""How long all must be quiet: enough for a rollout to start, if one is due."""
SETTLED = ("active", "blocked")


def pack(folder):
    """Pack a copy of tester-charm with the library in it: a charm packs only its own folder."""
    source = folder / "tester-charm"
    shutil.copytree(ROOT / "tester-charm", source, ignore=NO_CACHES)
    stage_library(source / "library")
    subprocess.run(["charmcraft", "pack"], cwd=source, check=True)
    (charm,) = source.glob("*.charm")
    return charm


class RealJuju(Backend):
    """It reads Kubernetes through the kubeconfig, which must be that of the controller's cloud."""

    namespace: str

    def pods(self):
        selector = {"app.kubernetes.io/name": APP}
        pods = lightkube.Client().list(Pod, namespace=self.namespace, labels=selector)
        return sorted((pod.to_dict() for pod in pods), key=lambda pod: pod["metadata"]["name"])

    def can_resize(self):
        versions = (node.status.nodeInfo.kubeletVersion for node in lightkube.Client().list(Node))
        return all(int(version.split(".")[1]) >= 33 for version in versions)
