import contextlib
import threading

import pytest

from .asking import placeholders


@pytest.fixture(autouse=True)
def promises(cluster):
    """In every test, no unit's own pod is ever unschedulable, and no placeholder stays."""
    unschedulable = []

    def watch():
        with contextlib.suppress(Exception):  # The cluster may stop first.
            for _, pod in cluster.watch("Pod", labelSelector="app.kubernetes.io/name=demo"):
                conditions = pod["status"].get("conditions", ())
                if any(each.get("reason") == "Unschedulable" for each in conditions):
                    unschedulable.append(pod["metadata"]["name"])

    threading.Thread(target=watch, daemon=True).start()
    yield
    assert (unschedulable, placeholders(cluster), placeholders(cluster, "Job")) == ([], [], [])
