"""The part of a kubelet's script that is about one namespace."""

from .script import EVERY_POD, Script, _matches


class Scope(Script):
    """It wakes only its own pods, and `close` leaves nothing that would slow the others down."""

    def __init__(self, kubelet, namespace):
        self._kubelet, self._namespace = kubelet, namespace
        self._lock = kubelet._lock
        self.reset()
        self._gates = {step: self._gate(step) for step in self._holds}
        for step, gate in self._gates.items():
            kubelet.hold(step, gate)

    def close(self):
        with self._lock:
            for step, gate in self._gates.items():
                self._kubelet._holds[step].remove(gate)
            for rule in self.rules:
                self._kubelet.rules.remove(rule)
        self.wake()

    def wake(self):
        self._kubelet.wake(self._namespace)

    def _gate(self, step):
        return lambda pod: self._has(pod) and self.is_held(step, pod)

    def _has(self, pod, wanted=EVERY_POD):
        return pod["metadata"]["namespace"] == self._namespace and _matches(wanted, pod)

    def _add(self, kind, pod, scope, **details):
        with self._lock:
            rule = super()._add(kind, lambda each: self._has(each, pod), scope, **details)
            self._kubelet.rules.append(rule)
        return rule
