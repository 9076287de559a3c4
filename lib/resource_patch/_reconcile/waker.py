"""Wake the charm as soon as a node has come, the guard is armed, or a change has failed.

Juju fires no hook when the cluster changes, and update-status may be an hour away. So while one of
those is awaited, a hook leaves a process behind in the `charm` container. It only reads, and then
runs update-status through `juju-exec`, as Canonical's database charms do from their own watchers.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import json
import logging
import os
import pathlib
import shutil
import subprocess
import sys

from .._errors import ClusterError, Refusal
from .._guard.record import read_guard_request
from .._kube import client
from .._spec.model import Desired
from .._wait import wait
from .hook import Hook, Trigger
from .loop import Application
from .scale_up.progress import Progress, progress
from .snapshot import Snapshot
from .way_back import rollback

logger = logging.getLogger(__name__)

PAUSE = 10.0
_MOST_FAULTS = 30
_REMINDER = 300
"""Seconds between two hooks for a rollback that stays due, as when the old size does not fit."""
_DISPATCH = "JUJU_HOOK_NAME=update-status JUJU_DISPATCH_PATH=hooks/update-status ./dispatch"


def start(live: Snapshot, dealt_with: str) -> None:
    """Start the process if something is awaited, unless this unit has one."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    # Only Juju gives a hook a context, and juju-exec refuses to run inside one.
    context = environment.pop("JUJU_CONTEXT_ID", None)
    if not (context and _is_waiting(live) and shutil.which("juju-exec")):
        return
    known = json.dumps([*_recorded_news(live), dealt_with])
    try:
        with _own_file().open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The lock goes with its standard input. Juju would wait for any pipe that it kept.
            subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as waker; waker.main()", known],
                env=environment,
                stdin=lock,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
    except BlockingIOError:
        pass
    except (OSError, KeyError) as error:
        logger.warning("the change will go on only at the next update-status: %r", error)


def main() -> None:
    """Run in the process that `start` leaves behind."""
    unit = os.environ["JUJU_UNIT_NAME"]
    known = {*json.loads(sys.argv[1]), _own_file().read_text()}
    if needs_a_hook(unit, known):
        # A hook that cannot roll back must not be woken for that again at once.
        _own_file().write_text("".join(each for each in known if each.startswith("due")))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # That hook may have to start another.
        os.execvp("juju-exec", ["juju-exec", "-u", unit, _DISPATCH])


def needs_a_hook(unit: str, known: set[str]) -> bool:
    """Wait for news beyond `known`, which is kept current. Return false if nothing is awaited."""
    hook = Hook(unit.replace("/", "-"), Trigger.UPDATE_STATUS, Desired(), is_valid=False)
    faults = 0
    while faults < _MOST_FAULTS:
        wait(PAUSE)
        faults += 1
        with contextlib.suppress(ClusterError, Refusal):
            # A new connection each time, so that its faults do not add up.
            app = Application(client.in_cluster(), unit.partition("/")[0])
            news = app.run(functools.partial(_news, hook))
            fresh, faults = news - known, 0
            known &= news
            known |= fresh
            if fresh or not _is_waiting(app.snapshot()):
                return bool(fresh)
    return False


def _own_file() -> pathlib.Path:
    return pathlib.Path(os.environ["JUJU_CHARM_DIR"], ".resource-patch-waker")


def _is_waiting(live: Snapshot) -> bool:
    awaits_node = live.node_request and not live.node_request.ended
    is_unproven = live.change and live.change.unproven()
    return bool(awaits_node or is_unproven or read_guard_request(live.statefulset))


def _recorded_news(live: Snapshot) -> set[str]:
    guard, change = read_guard_request(live.statefulset), live.change
    failure = change and change.failure
    facts = {
        "armed": guard and guard.armed,
        "not armed in time": guard and guard.has_expired(live.now),
        "no node comes": live.node_request and live.node_request.ended,
        f"rolled back at {failure and failure.time}": failure,
        "proven": change and change.unproven() and not rollback.unproven(live),
    }
    return {name for name, is_true in facts.items() if is_true}


def _news(hook: Hook, live: Snapshot) -> set[str]:
    news = _recorded_news(live)
    if (request := live.node_request) and not request.ended:
        news |= {progress(live, request)[0].name} - {Progress.PENDING.name}
    if setback := rollback.due(hook, live):
        since = setback.change.since
        news.add(f"due {since} {(live.now - since) // _REMINDER}")
    return news
