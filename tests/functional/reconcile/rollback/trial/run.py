"""Run cases side by side, and judge each by what the cluster shows at its end."""

import concurrent.futures
import contextlib
import dataclasses
import time
import traceback

from resource_patch._reconcile.hook import Trigger
from tests.sandbox.jobs import JobRunner

from .cases import FAILING, GOOD
from .site import AFTER, Site

_LEFT_TO_HOOKS = ("OOM_KILLED", "EVICTED")


@dataclasses.dataclass
class Result:
    seed: int
    case: str
    error: str = ""
    seconds_down: float | None = None
    """From a lone unit's Pending pod to its running one."""


def run_all(cluster, seeds, *, failing, at_once, report=lambda result: None):
    """Return the results, and the most memory that a guard took."""
    cases, judge = (FAILING, _must_go_back) if failing else (GOOD, _must_stay)

    def run(seed):
        case = cases[seed % len(cases)]
        result, site = Result(seed, case.__name__), Site(cluster, seed)
        try:
            site.deploy()
            with _held_still(site):
                expected = next(steps := case(site))
            judge(site, steps, expected, result, jobs)
        except Exception:
            logs = [each.log for each in list(jobs.containers.values()) if site.is_guard(each.pod)]
            result.error = f"{traceback.format_exc()}{site.outcome}\n{''.join(logs)}"
        cluster.delete("StatefulSet", "demo", site.name)
        report(result)
        return result

    with JobRunner(cluster) as jobs, concurrent.futures.ThreadPoolExecutor(at_once) as threads:
        results = list(threads.map(run, seeds))
    return results, max((each.peak_rss for each in jobs.containers.values()), default=0)


@contextlib.contextmanager
def _held_still(site):
    site.kubelet.hold("deletion", site.is_unit)
    site.kubelet.hold("start", site.is_guard)
    yield
    site.kubelet.release("start", site.is_guard)
    site.kubelet.release("deletion", site.is_unit)


def _must_go_back(site, _, kind, result, jobs):
    # With more units, the guard is sometimes alone and sometimes races the hooks.
    hooks = kind in _LEFT_TO_HOOKS or (site.units > 1 and site.random.random() < 0.5)
    pending_since = time.monotonic()  # The old pod goes at once.
    failure = site.wait_for(site.failure, hooks=hooks)
    assert failure.kind == kind, failure
    site.wait_for(site.is_up, hooks=hooks)
    if (kind, site.units) == ("NO_ROOM", 1):
        result.seconds_down = time.monotonic() - pending_since
    site.wait_for(site.has_no_job)

    old, template = site.old["spec"], site.app.statefulset()["spec"]["template"]["spec"]
    assert template["nodeSelector"] == old["nodeSelector"]
    assert template["containers"][1]["image"].endswith(f":{site.app.layout.image_tag}")
    assert template["containers"][1]["resources"] == old["containers"][1]["resources"]
    for pod in site.app.pods().values():
        limits = site.kubelet.cgroup(pod, "workload")["limits"]
        assert limits == old["containers"][1]["resources"]["limits"]
    if site.desired.settings.mode != "recreate":  # The resize may be ending.
        site.wait_for(lambda: site.outcome.state == "blocked", hooks=True)
    generation = site.app.statefulset()["metadata"]["generation"]
    assert "rolled back" in site.run_hook(Trigger.CONFIG).message
    assert site.app.statefulset()["metadata"]["generation"] == generation


def _must_stay(site, steps, shows_symptom, result, jobs):
    def guard_has_looked():
        guards = [each for each in list(jobs.containers.values()) if site.is_guard(each.pod)]
        return any(guard.peak_rss or guard.has_succeeded for guard in guards)

    site.wait_for(lambda: site.failure() or (shows_symptom() and guard_has_looked()))
    time.sleep(3 * AFTER)
    site.run_hook(Trigger.UPDATE_STATUS)
    assert not site.failure(), site.failure()
    next(steps, None)
    site.wait_for(lambda: site.failure() or site.is_up())
    assert not site.failure(), site.failure()
    site.wait_for(site.has_no_job)
    assert site.run_hook(Trigger.UPDATE_STATUS).state == "active" or "oom" in result.case
