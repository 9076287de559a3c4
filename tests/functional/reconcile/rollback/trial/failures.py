"""Changes that fail.

Each runs up to its first `yield` before the config changes. It goes on once the first old pod is
terminating, which is after every check, and that pod stays until the second `yield` or the end.
"""

from tests.sandbox.webhooks import Denied


def _unheard_of(site):
    """Return words that no code can know."""
    syllables = ["ka", "zor", "vim", "plu", "ost", "gre", "nuf", "dal"]
    return " ".join("".join(site.random.choices(syllables, k=3)) for _ in range(4))


def _any_change(site):
    site.random.choice([site.grow, site.grow, site.override, site.shrink])()


def no_node_is_that_large(site):
    site.wanted |= {"requests.memory": 900 * 1024, "limits.memory": 900 * 1024}
    yield


def memory_is_taken(site):
    site.grow()
    yield
    site.leave_room_for_the_old_size()


def cpu_is_taken(site):
    site.wanted |= {"requests.cpu": site.random.randrange(1500, 4000), "limits.cpu": 5000}
    yield
    site.fill_nodes("cpu", leaving=250 * site.units + 250)


def node_label_is_removed(site):
    site.pod_override = {"spec": {"nodeSelector": {"disk": "fast"}}}
    yield
    del site.node_labels["disk"]
    for node in site.nodes:
        site.cluster.patch("Node", node, {"metadata": {"labels": {"disk": None}}})


def promised_node_never_comes(site):
    site.grow()
    yield
    site.leave_room_for_the_old_size()
    yield
    site.promise_a_node()


def quota_arrives(site):
    site.add_limit_range("for-the-quota")
    site.grow()
    yield
    site.add_quota("late", {"requests.memory": f"{site.room_for_the_old_size}Mi"})


def limit_range_arrives(site):
    site.grow()
    yield
    site.add_limit_range("late", max={"memory": "1200Mi"})


def webhook_refuses_in_new_words(site):
    def refuse(pod):
        if site.has_begun and site.is_new(pod):
            raise Denied(words)

    words = _unheard_of(site)
    _any_change(site)
    site.add_webhook(refuse)
    yield


def kubelet_rejects(site):
    reasons = ["OutOfmemory", "TopologyAffinityError", "UnexpectedAdmissionError"]
    site.grow()
    site.kubelet.reject(site.is_new, reason=site.random.choice(reasons))
    yield


def kubelet_rejects_in_new_words(site):
    _any_change(site)
    reason = _unheard_of(site).title().replace(" ", "")
    site.kubelet.reject(site.is_new, reason=reason, message=_unheard_of(site))
    yield


def sandbox_fails_in_new_words(site):
    _any_change(site)
    site.kubelet.fail_sandbox(site.is_new, message=_unheard_of(site))
    yield


def container_cannot_start(site):
    _any_change(site)
    container = site.random.choice(["workload", "workload", "charm"])
    site.kubelet.fail_start(site.is_new, container=container, message=_unheard_of(site))
    yield


def image_never_arrives(site):
    site.override()
    site.kubelet.pull_slowly(site.is_new, container=site.random.choice(["charm-init", "workload"]))
    yield


def workload_is_oom_killed(site):
    site.shrink()
    site.mode = site.random.choice(["recreate", "in-place", "in-place-or-recreate"])
    scope = {"container": "workload", "below": "300Mi", "after": site.random.choice([0, 1])}
    if site.random.random() < 0.3:  # containerd can miss the cause, and report only the signal.
        site.kubelet.crash(site.is_unit, exit_code=137, **scope)
    else:
        site.kubelet.oom_kill(site.is_unit, **scope)
    yield


def workload_is_oom_killed_and_its_room_is_taken(site):
    site.wanted |= {"requests.memory": 70, "limits.memory": 70}
    site.kubelet.oom_kill(site.is_unit, container="workload", below="300Mi")
    yield
    site.fill_nodes("memory", leaving=340 * site.units - 60)


def probes_kill_the_workload(site):
    site.wanted["limits.cpu"] = site.random.randrange(200, 400)
    site.mode = site.random.choice(["recreate", "recreate", "in-place"])
    code, seconds = site.random.choice([0, 137, 143]), site.random.choice([0, 1])
    scope = {"container": "workload", "below": {"cpu": "500m"}, "after": seconds}
    site.kubelet.crash(site.is_unit, exit_code=code, **scope)
    yield


def workload_is_never_ready(site):
    _any_change(site)
    site.kubelet.hold("readiness", site.is_new)
    yield


def pod_is_evicted(site):
    site.wanted["limits.ephemeral-storage"] = 2048
    message = site.random.choice([None, _unheard_of(site)])
    site.kubelet.evict(site.is_new, message=message, after=1)
    yield


ALL = (
    *(no_node_is_that_large, memory_is_taken, cpu_is_taken, node_label_is_removed),
    *(promised_node_never_comes, quota_arrives, limit_range_arrives, webhook_refuses_in_new_words),
    *(kubelet_rejects, kubelet_rejects_in_new_words, sandbox_fails_in_new_words),
    *(container_cannot_start, image_never_arrives, workload_is_oom_killed),
    *(workload_is_oom_killed_and_its_room_is_taken, probes_kill_the_workload),
    *(workload_is_never_ready, pod_is_evicted),
)
