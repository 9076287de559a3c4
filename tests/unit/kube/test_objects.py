import time

import pytest

from resource_patch._kube.amounts import amounts_in_force
from resource_patch._kube.objects import Slot
from resource_patch._quantity import Quantity
from resource_patch._reconcile.resize.kubelet import gravest_answer

LIMIT = Slot("db", "limits", "cpu")
NOW = 1_700_000_000
"""By the API server's clock, which the local one is far ahead of."""


def resized(seconds_ago, **status):
    """A pod whose cpu limit went from 500m to 700m, while its status still says 500m."""
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(NOW - seconds_ago))
    entry = {"subresource": "resize", "time": when}

    def container(cpu):
        return {"name": "db", "resources": {"limits": {"cpu": cpu}}}

    return {
        "metadata": {"name": "db-0", "generation": 2, "managedFields": [entry]},
        "spec": {"containers": [container("700m")]},
        "status": {"containerStatuses": [container("500m")], **status},
    }


@pytest.mark.parametrize("pod", [resized(0, observedGeneration=2), resized(90)])
def test_without_cfs_quota_a_resize_finishes_and_no_cpu_limit_is_claimed(pod):
    assert gravest_answer([pod], NOW) is None
    assert LIMIT not in amounts_in_force(pod, NOW)


@pytest.mark.parametrize(
    "pod",
    [
        resized(90, observedGeneration=1),
        resized(5),
        resized(-3600),
        resized(90, observedGeneration=2, conditions=[{"type": "PodResizeInProgress"}]),
    ],
)
def test_a_kubelet_that_has_not_finished_still_has_the_old_limit(pod):
    assert gravest_answer([pod], NOW) is not None
    assert amounts_in_force(pod, NOW)[LIMIT] == Quantity("500m")
