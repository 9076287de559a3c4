"""The Juju agent in one pod, and the credentials on its disk."""

import dataclasses
import json
import pathlib
import shutil
import threading


@dataclasses.dataclass
class Agent:
    """Its disk goes when the pod does."""

    disk: pathlib.Path
    due: list
    is_stopping: bool = False
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)


def write_credentials(disk, plane, namespace, token):
    """Write what the kubelet would mount for a service account, and a kubeconfig to match."""
    account = disk / "serviceaccount"
    account.mkdir()
    (account / "token").write_text(token)
    (account / "namespace").write_text(namespace)
    shutil.copy(plane.tls.authority, account / "ca.crt")

    # A charm's own `lightkube.Client()` falls back on this, and not on the user's.
    server = {
        "server": f"https://127.0.0.1:{plane.port}",
        "certificate-authority": str(account / "ca.crt"),
    }
    context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
    entries = {"cluster": server, "user": {"token": token}, "context": context}
    config = {f"{kind}s": [{"name": "sandbox", kind: each}] for kind, each in entries.items()}
    (disk / "kubeconfig").write_text(json.dumps({**config, "current-context": "sandbox"}))
