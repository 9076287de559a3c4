"""Hooks that run inside the real container `charm`, on the library as its wheel installs it."""

import io
import json
import pathlib
import subprocess
import sys
import tarfile
import time

from tests.sandbox import launcher
from tests.staging import stage_library

from . import debian, pods
from .juju import NodeApplication, be_patient

_AGENT = "/var/lib/juju/agents/unit"
"""In Juju's emptyDir, as on a real unit."""


def install_wheel(folder, packages):
    """Build the wheel, and install it with its dependencies for the Python of container `charm`."""
    pip = [sys.executable, "-m", "pip", "-qq", "--disable-pip-version-check"]
    source, venv = stage_library(folder / "source"), folder / "venv"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
    (wheel,) = folder.glob("*.whl")
    target = ["--target", venv, "--python-version", debian.PYTHON_VERSION, "--only-binary=:all:"]
    subprocess.run([*pip, "install", "--no-compile", *target, wheel], check=True)
    debian.compile_python(packages, venv, f"{_AGENT}/charm/venv")
    return venv


class ApplicationWithRealHooks(NodeApplication):
    """It has Juju's whole layout: the init container, mounts, probes, token and a pod network.

    Only the hook tools are a stand-in's. The kubelet gives the token and the server's address.
    """

    def __init__(self, cluster, charm, venv):
        super().__init__(cluster, charm, be_patient)
        self._unpacked_in = set()
        files = {"charm/venv": venv, "launcher.py": pathlib.Path(launcher.__file__)}
        cluster.shell.run("cat > /tmp/venv.tar", _pack({**files, "tools": self._folder / "tools"}))

    def _launch(self, hook, job, disk, pod):
        if pod["metadata"]["uid"] not in self._unpacked_in:
            unpack = pods.exec_command(pod, "charm", f"mkdir -p {_AGENT} && tar -x -C {_AGENT}")
            self.cluster.shell.run(f"{unpack} < /tmp/venv.tar")
            self.cluster.shell.run(unpack, _pack({"charm": disk / "charm"}))
            self._unpacked_in.add(pod["metadata"]["uid"])
        return _HookInContainer(self.cluster, pod, hook, job)


class _HookInContainer:
    def __init__(self, cluster, pod, hook, job):
        self.hook = hook
        self._cluster, self._pod = cluster, pod
        own = dict(line.split("=", 1) for line in self._execute("env").splitlines())
        environment = {
            **job["environment"],
            **own,
            "JUJU_CHARM_DIR": f"{_AGENT}/charm",
            "PATH": f"{_AGENT}/tools:{own['PATH']}",
        }
        self._job = {
            **job,
            "environment": environment,
            "service_account": "/var/run/secrets/kubernetes.io/serviceaccount",
            "journal": "/tmp/journal",
            "output": "/tmp/output",
        }

    def wait(self):
        started = time.perf_counter()
        # files/pebble keeps the container until the first of these files has gone.
        script = f"""
            touch /tmp/hook-is-running; trap 'rm /tmp/hook-is-running' EXIT
            cat > /tmp/job; : > /tmp/journal; : > /tmp/output
            PYTHONPATH={_AGENT}/charm/venv python3 -P {_AGENT}/launcher.py /tmp/job
            echo $?; cat /tmp/journal; echo; cat /tmp/output
        """
        reply = self._execute(script, json.dumps(self._job).encode())
        self.hook.seconds = time.perf_counter() - started
        head, _, self.hook.output = reply.partition("\n\n")
        code, *journal = head.splitlines()
        for line in journal:
            self.hook.take(*json.loads(line))
        if code != "0" and not self.hook.exception:
            self.hook.exception = f"exit code {code}\n{self.hook.output}"

    def kill(self, _):
        """A hook ends with its pod."""

    def _execute(self, command, input=b""):
        return self._cluster.execute(self._pod, command, "charm", input)


def _pack(paths):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, path in paths.items():
            archive.add(path, name)
    return packed.getvalue()
