"""Changes that come up, in the same steps as `failures`. A slow one outlasts `rollback_after`."""

import time


def _any_change(site):
    site.random.choice([site.grow, site.grow, site.override, site.shrink])()


def _dawdle(site):
    time.sleep(site.rollback_after * site.random.uniform(1.2, 1.4))


def _await_new_pod(site):
    return site.wait_for(lambda: next(filter(site.is_new, site.bound_pods()), None))


def memory_grows(site):
    site.grow()
    yield


def memory_shrinks_or_an_override_is_set(site):
    site.random.choice([site.shrink, site.override])()
    yield


def memory_grows_in_place(site):
    site.grow()
    site.mode = "in-place-or-recreate"
    yield


def old_pod_is_slow_to_stop(site):
    _any_change(site)
    yield
    _dawdle(site)


def image_is_slow(site):
    _any_change(site)
    container = site.random.choice(["charm-init", "workload"])
    pull = site.kubelet.pull_slowly(site.is_new, container=container)
    yield
    yield
    _await_new_pod(site)
    _dawdle(site)
    pull.end()


def volume_is_slow(site):
    _any_change(site)
    site.has_storage = True
    site.kubelet.hold("start", site.is_new)
    yield
    yield
    pod = _await_new_pod(site)
    if pod and site.random.random() < 0.5:
        message = 'Multi-Attach error for volume "data" Volume is already exclusively attached'
        site.add_event(pod, "Warning", "FailedAttachVolume", message)
    _dawdle(site)
    site.kubelet.release("start", site.is_new)


def readiness_is_slow(site):
    _any_change(site)
    site.kubelet.hold("readiness", site.is_new)
    yield
    yield
    _await_new_pod(site)
    _dawdle(site)
    site.kubelet.release("readiness", site.is_new)


def promised_node_comes(site):
    site.grow()
    yield
    site.leave_room_for_the_old_size()
    yield
    site.promise_a_node()
    _dawdle(site)
    site.add_node()


ALL = (
    *(memory_grows, memory_shrinks_or_an_override_is_set, memory_grows_in_place),
    *(old_pod_is_slow_to_stop, image_is_slow, volume_is_slow, readiness_is_slow),
    promised_node_comes,
)
