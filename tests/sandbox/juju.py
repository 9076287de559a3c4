"""A stand-in for Juju: applications, their units, and the order of their hooks."""

import concurrent.futures
import contextlib
import os
import pathlib
import shutil
import signal
import sys
import tempfile
import threading
import time

import ops

from . import rollout
from .agent import Agent, write_credentials
from .charms import Charm
from .client import ignoring
from .hooks import Hook, HookFailed, HookProcess, install_tools
from .juju_layout import TRUSTED_RULES, Layout
from .juju_model import Deployment
from .peers import Peers
from .rollout import Rollout
from .waiting import TIMEOUT, wait_for


class Juju:
    """One model. The controller's model has `namespace="controller-NAME", model="controller"`."""

    def __init__(self, cluster, namespace=None, model=None):
        self.cluster = cluster
        self.namespace = cluster.add_namespace(namespace) if namespace else cluster.namespace
        self.model = model or self.namespace

    def deploy(
        self,
        charm=None,
        name="demo",
        *,
        units=1,
        config=None,
        trust=True,
        containers=None,
        options=(),
        actions=(),
        files=None,
        prelude="",
        env=None,
        fresh=False,
        settle=True,
        **layout,
    ):
        """Deploy a charm's folder, a charm's source text, or only the Kubernetes objects.

        `layout` takes the fields of `Layout`. For `prelude`, `env` and `fresh`, see `Application`.
        """
        if charm is not None:
            charm = Charm.load(charm, containers, options, actions, files)
            containers = charm.containers
        app = Application(self, charm, Layout(name, containers or ["workload"], **layout))
        app.prelude, app.env, app.fresh = prelude, dict(env or {}), fresh
        app.set_config(config or {})
        app.create(units, trust)
        if settle:
            app.settle()
        return app


class Application(Deployment):
    """A charm's pod is Ready only after `start` and goes only after `stop`.

    Those hooks run in `settle` or `in_background`, so a test can stop anywhere in a rollout.
    """

    prelude = ""
    """Python that runs in each hook before the charm."""
    fresh = False
    """Start a new interpreter for each hook (True, or its path) instead of forking one."""
    proxy = None
    """A `FaultProxy` that hooks connect to instead of the API server."""
    leader = 0

    def __init__(self, juju, charm, layout):
        super().__init__(juju.cluster, juju.namespace, layout)
        self.charm = charm
        self.env = {}
        self.hooks = []
        self.peers = Peers(self.name, charm and charm.peer_endpoint)
        self._model = juju.model
        self._config = {}
        self._statuses = {}
        self._app_status = ops.UnknownStatus()
        self._agents = {}
        self._processes = set()
        self._launching = threading.Lock()
        self._folder = pathlib.Path(tempfile.mkdtemp(dir=self.cluster.folder, prefix=self.name))
        self.cluster.at_reset(shutil.rmtree, self._folder, ignore_errors=True)
        self.cluster.at_reset(self.kill)
        if charm:
            install_tools(self._folder / "tools")
            self.cluster.kubelet.hold("readiness", self._is_starting)
            self.cluster.kubelet.hold("deletion", self._has_yet_to_stop)

    # What an operator does

    def status(self, unit=0):
        return self._statuses.get(unit, ops.UnknownStatus())

    def statuses(self):
        return [self.status(unit) for unit in self.pods()]

    def app_status(self):
        return self._app_status

    def set_config(self, values):
        """Change options without firing a hook. None resets one."""
        for option, value in values.items():
            assert option in self.charm.options, f"unknown option {option!r}"
            self._config[option] = value
            if value is None:
                del self._config[option]

    def config(self, values, *, settle=True, together=False):
        """`juju config`. Returns each running unit's config-changed hook."""
        self.set_config(values)
        hooks = self.fire_all("config-changed", together=together)
        if settle:
            self.settle()
        return hooks

    def trust(self, rules=TRUSTED_RULES, *, settle=True):
        """`juju trust`; with `rules`, only those permissions. `grant` alone fires no hook."""
        self.grant(rules)
        self.repatch()
        return self.config({}, settle=settle)

    def untrust(self, *, settle=True):
        return self.trust([], settle=settle)

    def refresh(self, charm=None, *, files=None, settle=True, **changes):
        """`juju refresh`: pods that exist keep the old code. `changes` are `Layout`'s."""
        if charm is not None:
            old = self.charm
            self.charm = Charm.load(charm, old.containers, old.options, old.actions, files)
        self.repatch(charm_revision=self.layout.charm_revision + 1, **changes)
        return settle and self.settle()

    def scale(self, units, *, settle=True):
        self.set_replicas(units)
        return settle and self.settle()

    def recreate(self, *, settle=True, **changes):
        """What a change of storage does: everything patched into the StatefulSet is gone."""
        self.recreate_statefulset(**changes)
        return settle and self.settle()

    def delete_pod(self, unit=0, *, settle=True):
        self.cluster.delete("Pod", f"{self.name}-{unit}", self.namespace)
        return settle and self.settle()

    def run(self, action, params=None, unit=0):
        return self._run(action, unit, self.pod(unit), self.charm.params(action, params or {}))

    # Hooks

    def fire(self, name, unit=0, *, check=True):
        """Run one hook now. Unless `check` is false, one that raises fails the test."""
        return self._run(name, unit, self.pod(unit), check=check)

    def fire_all(self, name, *, together=False):
        """Run a hook on every running unit, in turn or at the same time."""
        pods = {unit: pod for unit, pod in self.pods().items() if self._can_run_hooks(pod)}
        if not together:
            return [self._run(name, unit, pod) for unit, pod in pods.items()]
        for unit, pod in pods.items():
            self._agent(unit, pod)
        with concurrent.futures.ThreadPoolExecutor(len(pods) or 1) as threads:
            return list(threads.map(lambda unit: self._run(name, unit, pods[unit]), pods))

    def kill(self, unit=None, number=signal.SIGKILL):
        """Signal the hooks under way. They are not run again: the test chooses the next one."""
        with self._launching:
            processes = list(self._processes)
        for process in processes:
            if unit in (None, process.hook.unit):
                process.kill(number)

    def settle(self, *, patience=30, timeout=TIMEOUT):
        """Run the hooks that are due until Kubernetes rests; report whether every unit runs.

        A pod counts as stuck once nothing has changed for `patience` seconds after its refusal.
        A busy scheduler retries late, so shorten that only where a pod is meant to be stuck.
        """
        last_seen, since = None, 0.0

        def has_come_to_rest():
            nonlocal last_seen, since
            state, pods = self._advance()
            seen = state, [pod["metadata"]["resourceVersion"] for pod in pods.values()]
            if seen != last_seen:
                last_seen, since = seen, time.monotonic()
            if state is Rollout.STUCK:
                return time.monotonic() - since >= patience and state
            return state is not Rollout.MOVING and state

        return wait_for(has_come_to_rest, self._describe, timeout) is Rollout.DONE

    @contextlib.contextmanager
    def in_background(self):
        """Run the hooks that fall due while the block does something else."""
        stopped = threading.Event()

        def keep_advancing():
            while not stopped.wait(0.1):
                with ignoring(404):
                    self._advance()

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(keep_advancing)
            try:
                yield
            finally:
                stopped.set()
        outcome.result()

    def _advance(self):
        for _ in range(400):
            if self.layout.storage:
                self.provision_volumes()
            statefulset, pods = self.statefulset(), self.pods()
            # A hook's write may be about to end a pod, so the controller goes first.
            if not (rollout.is_observed(statefulset) and self._run_due_hook(statefulset, pods)):
                return rollout.state_of(self.cluster, statefulset, pods), pods
        raise AssertionError(f"the hooks never end: {self.hooks[-8:]}")

    def _run_due_hook(self, statefulset, pods):
        for unit, pod in pods.items():
            if not self._can_run_hooks(pod):
                continue
            agent = self._agent(unit, pod)
            if rollout.is_terminating(pod) and not agent.is_stopping:
                is_removed = unit >= statefulset["spec"]["replicas"]
                agent.due = ["stop", "remove"] if is_removed else ["stop"]
                agent.due = agent.due if unit in self._statuses else []
                agent.is_stopping = True
                self.cluster.kubelet.wake()
            if agent.due:
                self._run_queue(agent, unit, pod)
                return True
        for unit, pod in pods.items():
            if (due := self.peers.due.get(f"{self.name}/{unit}")) and self._can_run_hooks(pod):
                self._run(f"{self.peers.endpoint}-relation-changed", unit, pod, remote=due.pop(0))
                return True
        return False

    def _run_queue(self, agent, unit, pod):
        """Run a unit's due hooks, until one writes or the pod changes and it must be read again."""
        while agent.due:
            hook = self._run(agent.due[0], unit, pod)
            if hook.name == "remove":
                del self._statuses[unit]
                self.peers.leave(f"{self.name}/{unit}")
            del agent.due[0]
            if not agent.due:
                self.cluster.kubelet.wake()
            if hook.writes or hook.killed or self.cluster.kubelet.is_outdated(pod):
                return

    def _can_run_hooks(self, pod):
        if not self.charm or not _charm_runs(pod):
            return False
        agent = self._agents.get(pod["metadata"]["uid"])
        return self._has_yet_to_stop(pod) if agent else not rollout.is_terminating(pod)

    def _is_starting(self, pod):
        metadata = pod["metadata"]
        owner = metadata["namespace"], metadata.get("generateName")
        agent = self._agents.get(metadata["uid"])
        return owner == (self.namespace, f"{self.name}-") and (not agent or bool(agent.due))

    def _has_yet_to_stop(self, pod):
        agent = self._agents.get(pod["metadata"]["uid"])
        return bool(agent and _charm_runs(pod) and (agent.due or not agent.is_stopping))

    def _agent(self, unit, pod):
        uid = pod["metadata"]["uid"]
        if uid not in self._agents:
            disk = self._folder / uid
            self.charm.unpack(disk / "charm", self.name)
            token = self.cluster.token(self.name, self.namespace, pod=pod["metadata"]["name"])
            write_credentials(disk, self.cluster.plane, self.namespace, token)
            if unit in self._statuses:
                first = ["upgrade-charm"]
            else:
                first = ["install"]
                first += [f"{self.peers.endpoint}-relation-created"] if self.peers.endpoint else []
                first += ["leader-elected"] if unit == self.leader else []
            self._agents[uid] = Agent(disk, [*first, "config-changed", "start"])
        return self._agents[uid]

    def disk(self, unit=0):
        """The folder with this pod's `charm` and `serviceaccount` folders."""
        return self._agent(unit, self.pod(unit)).disk

    def _run(self, name, unit, pod, params=None, check=True, remote=None):
        assert _charm_runs(pod), f"container charm of {self.name}/{unit} is not running"
        agent = self._agent(unit, pod)
        hook = Hook(name, unit, self.status(unit), self._app_status)
        if name != "install":
            self.peers.join(f"{self.name}/{unit}")
        environment = self._environment(name, unit, agent.disk, params is not None)
        job = {
            "environment": {**environment, **self.peers.environment(name, remote)},
            "relation": self.peers.endpoint and self.peers.as_seen_by(f"{self.name}/{unit}"),
            "service_account": str(agent.disk / "serviceaccount"),
            "prelude": self.prelude,
            "config": self.charm.config(self._config),
            "params": params,
            "leader": unit == self.leader,
            "statuses": {
                "unit": [hook.status.name, hook.status.message],
                "app": [hook.app_status.name, hook.app_status.message],
            },
        }
        with agent.lock, self.cluster.recording() as requests:
            with self._launching:
                process = self._launch(hook, job, agent.disk, pod)
                self._processes.add(process)
            try:
                process.wait()
            finally:
                self._processes.remove(process)
        pod_name = pod["metadata"]["name"]
        account = f"system:serviceaccount:{self.namespace}:{self.name}"
        hook.requests = [each for each in requests if (each.user, each.pod) == (account, pod_name)]
        self._statuses[unit] = hook.status
        if unit == self.leader:
            self._app_status = hook.app_status
        self.hooks.append(hook)
        if not (hook.exception or hook.killed):
            self.peers.commit(hook.databags)
        if check and hook.exception:
            raise HookFailed(f"{name} failed on {self.name}/{unit}:\n{hook.exception}\n{hook.log}")
        return hook

    def _launch(self, hook, job, disk, pod):
        """Start a hook's process. The node tier can start it inside `pod` instead."""
        return HookProcess(hook, job, disk, sys.executable if self.fresh is True else self.fresh)

    def _environment(self, name, unit, disk, is_action):
        if is_action:
            event = {"JUJU_ACTION_NAME": name, "JUJU_ACTION_UUID": str(len(self.hooks))}
        else:
            event = {"JUJU_HOOK_NAME": name}
        return {
            "PATH": f"{self._folder / 'tools'}:{os.defpath}",
            "LANG": "C.UTF-8",
            "JUJU_CHARM_DIR": str(disk / "charm"),
            "JUJU_DISPATCH_PATH": f"{'actions' if is_action else 'hooks'}/{name}",
            "JUJU_MODEL_NAME": self._model,
            "JUJU_MODEL_UUID": "22222222-2222-4222-8222-222222222222",
            "JUJU_UNIT_NAME": f"{self.name}/{unit}",
            "JUJU_VERSION": self.layout.version,
            "KUBECONFIG": str(disk / "kubeconfig"),
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str((self.proxy or self.cluster.plane).port),
            **event,
            **self.env,
        }

    def _describe(self):
        pods = {unit: pod["status"].get("conditions") for unit, pod in self.pods().items()}
        return f"{self.name} to settle: {self.statefulset()['status']} {pods}"


def _charm_runs(pod):
    """Whether Juju's agent is there to run hooks, whatever the other containers do."""
    entries = pod["status"].get("containerStatuses", ())
    return any(each["name"] == "charm" and "running" in each["state"] for each in entries)
