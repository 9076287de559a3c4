"""What else happens to a change that has begun.

Each runs up to its `yield` while the first old pod is terminating, and on once that pod may go.
"""

import time

from resource_patch._kube.objects import CHANGES_ANNOTATION


def second_config_follows(site):
    site.wanted["requests.cpu"] += 50
    site.configure()
    site.wait_for(site.agents.are_idle)
    yield


def refresh_follows(site):
    site.app.refresh(image_tag="2", settle=False)
    yield


def annotation_is_restored_by_hand(site):
    # Only a write that changes the value takes the field over, and JSON may end in a space.
    text = site.app.statefulset()["metadata"]["annotations"][CHANGES_ANNOTATION]
    body = {"metadata": {"annotations": {CHANGES_ANNOTATION: f"{text} "}}}
    site.cluster.patch("StatefulSet", site.app.name, body, site.name, manager="kubectl-annotate")
    yield


def scaled_to_zero_and_back(site):
    site.app.set_replicas(0)
    yield
    site.wait_for(lambda: not any(map(site.is_unit, site.bound_pods())))
    time.sleep(2)
    site.app.set_replicas(site.units)


def guard_pod_is_deleted(site):
    yield
    for pod in filter(site.is_guard, site.bound_pods()):
        site.cluster.delete("Pod", pod["metadata"]["name"], site.name)


def node_is_lost(site):
    """The guard's node goes, or else the old one. Another has room for the old size."""
    yield
    guards = filter(site.is_guard, site.bound_pods())
    node = next((pod["spec"]["nodeName"] for pod in guards), site.nodes[0])
    site.add_node(memory=site.room_for_the_old_size)
    site.remove_node(node)


ALL = (
    *(second_config_follows, refresh_follows, annotation_is_restored_by_hand),
    *(scaled_to_zero_and_back, guard_pod_is_deleted, node_is_lost),
)
