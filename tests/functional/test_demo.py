"""The demo shows what the README promises, and leaves nothing behind however it ends."""

import contextlib
import os
import pathlib
import re
import signal
import subprocess
import sys

import pytest

from tests.sandbox import wait_for
from tests.staging import ROOT


@pytest.fixture
def demo(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "tests.sandbox.demo"],
        cwd=ROOT,
        env={**os.environ, "TMPDIR": str(tmp_path), "SANDBOX_KUBERNETES": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        yield process
        process.kill()


def processes_in(folder):
    """The command lines that name the folder, as those of the demo's servers and hooks do."""
    found = []
    for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            command = path.read_text(errors="replace")
            found += [command] if f"{folder}/" in command else []
    return found


def test_the_demo_shows_each_step(demo, tmp_path):
    output = demo.communicate()[0]
    assert demo.returncode == 0, output
    rows = re.findall(r"^  demo/0\* +(\w+) +Running +(\w+) *(.*)$", output, re.MULTILINE)[:6]
    statuses, uids, messages = zip(*rows, strict=True)
    assert statuses == ("active", "active", "blocked", "active", "blocked", "active")
    assert uids[0] != uids[1] == uids[2] != uids[3] != uids[4] == uids[5]
    assert messages[4] == "memory 6Gi rolled back: no node had room; lower memory-request"
    assert "900Gi fits no node" in messages[2]
    assert "limits memory=966367642" in output
    stranded, rescued = output.split("$ juju-resource-patch rescue demo --yes")
    assert re.search(r"demo/0\* +\w+ +Pending", stranded)
    assert re.search(r"Rescued.*demo/0\* +active +Running", rescued, re.DOTALL)
    wait_for(lambda: not processes_in(tmp_path))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("number", "moment"),
    [(signal.SIGINT, "kube-apiserver"), (signal.SIGINT, "job.json"), (signal.SIGKILL, "etcd")],
    ids=["ctrl-c while starting", "ctrl-c in a hook", "killed"],
)
def test_an_interrupted_demo_leaves_no_process(demo, tmp_path, number, moment):
    def has_come():
        assert demo.poll() is None, demo.stdout.read()
        return any(moment in command for command in processes_in(tmp_path))

    wait_for(has_come, moment, timeout=300)
    os.killpg(demo.pid, number)  # As a terminal does.
    output = demo.communicate()[0]
    wait_for(lambda: not processes_in(tmp_path), lambda: str(processes_in(tmp_path)))
    if number == signal.SIGINT:
        assert demo.returncode == 130, output
        assert "Traceback" not in output
        assert list(tmp_path.iterdir()) == []
