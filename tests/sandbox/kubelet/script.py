"""What a test can ask of the kubelet stand-in."""

import dataclasses
import math
import types
from collections.abc import Callable

from resource_patch._quantity import Quantity

from . import resizing

EVERY_POD = "*"
_NO_WORKLOAD = ("charm", "charm-init", "guard")


@dataclasses.dataclass(eq=False)
class Rule:
    """Something that happens to the pods that match, now and later, until `end`."""

    kind: str
    details: types.SimpleNamespace
    wake: Callable
    pod: str | Callable = EVERY_POD
    """A pod's name, in any namespace, or a function of the pod's object."""
    container: str | None = None
    """By default, every container but Juju's own and the guard."""
    below: str | dict | None = None
    """Only while the container has a lower limit: of memory, or as in `{"cpu": "1"}`."""
    times: int | None = None
    """How often it happens, over all pods. By default there is no end."""
    after: float = 0
    """Seconds for which a container first runs. With 0, a new one dies before it is ready."""
    count: int = 0
    """How often it has happened."""

    def end(self):
        self.times = 0
        self.wake()

    def is_endless(self):
        return self.times is None and getattr(self.details, "seconds", math.inf) == math.inf

    def covers(self, pod, container, resources):
        below = {"memory": self.below} if isinstance(self.below, str) else self.below or {}
        limits = resources.get("limits", {})
        return (
            (self.times is None or self.count < self.times)
            and (container == self.container if self.container else container not in _NO_WORKLOAD)
            and all(key in limits and Quantity(limits[key]) < Quantity(below[key]) for key in below)
            and _matches(self.pod, pod)
        )


class Script:
    """Each method takes a pod's name, in any namespace, and defaults to every pod.

    Those with `**scope` take the fields of `Rule`, and return the rule.
    """

    def reset(self):
        self.rules = []
        self.backoff = 0.1
        """Stands for the real kubelet's first 10 s of back-off, and doubles as that does."""
        self._holds = {"start": [], "readiness": [], "deletion": [], "removal": []}
        self._answers = {}
        self.is_killed_at_stop = lambda pod: False
        """Whether a stopped pod's containers end by SIGKILL, and not with code 0."""
        self.clock_skew = {}
        """By a node's name, the seconds by which the times that it reports are ahead."""

    def hold(self, step, pod=EVERY_POD):
        """Keep pods from their "start", "readiness", "deletion" or "removal", until `release`.

        A deleted pod's containers run until "deletion"; it is then Succeeded until "removal".
        `pod` can also be a function of the pod's object; call `wake` when its answer changes.
        """
        with self._lock:
            self._holds[step].append(pod)

    def release(self, step, pod=EVERY_POD):
        with self._lock:
            self._holds[step].remove(pod)
        self.wake()

    def is_held(self, step, pod):
        return any(_matches(hold, pod) for hold in self._holds[step])

    # Containers

    def crash(self, pod=EVERY_POD, *, exit_code=1, **scope):
        """Make a container exit. Whether it restarts depends on the pod's `restartPolicy`."""
        reason = "Error" if exit_code else "Completed"
        return self._add("exit", pod, scope, exitCode=exit_code, reason=reason)

    def oom_kill(self, pod=EVERY_POD, **scope):
        return self._add("exit", pod, scope, exitCode=137, reason="OOMKilled")

    def fail_start(self, pod=EVERY_POD, *, message=None, **scope):
        """Make the runtime fail to start a container; by default, for too low a memory limit."""
        message = message or (
            "failed to create containerd task: failed to create shim task: OCI runtime create"
            " failed: runc create failed: unable to start container process: container init was"
            " OOM-killed (memory limit too low?): unknown"
        )
        return self._add("start-error", pod, scope, message=message)

    def pull_slowly(self, pod=EVERY_POD, *, seconds=math.inf, **scope):
        """Keep a container waiting for its image. Those before it in the pod do start."""
        return self._add("pull", pod, scope, seconds=seconds)

    # Pods

    def fail_sandbox(self, pod=EVERY_POD, *, message=None, **scope):
        """Fail to create a new pod's sandbox; by default, for a handler that the node lacks."""
        return self._add("sandbox", pod, scope, message=message)

    def reject(self, pod=EVERY_POD, *, reason="SysctlForbidden", message=None, **scope):
        """Refuse to admit a new pod."""
        message = message or _REJECTIONS[reason]
        return self._add("reject", pod, scope, reason=reason, message=message)

    def evict(self, pod=EVERY_POD, *, message=None, **scope):
        """Evict a pod once it is Ready: for its ephemeral-storage limit, or else for the node's."""
        return self._add("evict", pod, scope, message=message)

    # Resizes

    def use_memory(self, amount, pod=EVERY_POD, **scope):
        """Have a container use this much, so that a resize to a lower limit fails."""
        return self._add("usage", pod, scope, bytes=Quantity(amount).ceil_units())

    def static_manager(self, resource, pod=EVERY_POD, **scope):
        """Play the static "cpu" or "memory" manager, which resizes no Guaranteed pod."""
        return self._add(f"static-{resource}", pod, scope)

    def resize_slowly(self, pod=EVERY_POD, *, seconds=math.inf, **scope):
        """Accept a resize at once, but apply it only later."""
        return self._add("slow-resize", pod, scope, seconds=seconds)

    def answer_resize(self, answer, pod=EVERY_POD, message=None):
        """From now on answer "Infeasible", "Deferred", "InProgress" or "Error".

        "Silent" does not answer at all, and None goes back to the kubelet's own checks.
        """
        assert answer in (None, "Silent", *resizing.MESSAGES), answer
        with self._lock:
            self._answers[pod] = answer, message or resizing.MESSAGES.get(answer)
        self.wake()

    def scripted_answer(self, pod):
        default = self._answers.get(EVERY_POD, (None, None))
        return self._answers.get(pod["metadata"]["name"], default)

    def _add(self, kind, pod, scope, **details):
        rule = Rule(kind, types.SimpleNamespace(**details), self.wake, pod, **scope)
        with self._lock:
            self.rules.append(rule)
        self.wake()
        return rule


_REJECTIONS = {
    "SysctlForbidden": 'forbidden sysctl: "kernel.msgmax" not allowlisted',
    "OutOfmemory": None,  # It has the pod's own figures.
    "TopologyAffinityError": "Resources cannot be allocated with Topology locality",
    "UnexpectedAdmissionError": (
        "Allocate failed due to [memorymanager] failed to get the default NUMA affinity, no NUMA"
        " nodes with enough memory is available, which is unexpected"
    ),
}


def _matches(wanted, pod):
    return wanted(pod) if callable(wanted) else wanted in (EVERY_POD, pod["metadata"]["name"])
