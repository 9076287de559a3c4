"""Wake the charm as soon as a request for nodes has an answer.

Juju fires no hook when the cluster changes, and update-status may be an hour away, by when an
autoscaler has taken an unused node back. So a hook that has to wait leaves a process behind in the
`charm` container. It only reads, and then runs update-status through `juju-exec`, as Canonical's
database charms do from their own watchers. Without it, the regular update-status does the same.
"""

from __future__ import annotations

import contextlib
import fcntl
import logging
import os
import pathlib
import shutil
import subprocess
import sys

from ..._errors import ClusterError
from ..._kube import client
from ..._wait import wait
from ..loop import Application
from ..snapshot import Snapshot
from .progress import Progress, progress

logger = logging.getLogger(__name__)

PAUSE = 10.0
_MOST_FAULTS = 30
_DISPATCH = "JUJU_HOOK_NAME=update-status JUJU_DISPATCH_PATH=hooks/update-status ./dispatch"


def start(seen: str) -> None:
    """Start the process, unless this unit has one. This hook has dealt with `seen` progress."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    # Only Juju gives a hook a context, and juju-exec refuses to run inside one.
    context = environment.pop("JUJU_CONTEXT_ID", None)
    if not context or not shutil.which("juju-exec"):
        return
    try:
        with pathlib.Path(os.environ["JUJU_CHARM_DIR"], ".resource-patch-waker").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The lock goes with its standard input. Juju would wait for any pipe that it kept.
            subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as waker; waker.main({seen!r})"],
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


def main(seen: str) -> None:
    """Run in the process that `start` leaves behind."""
    unit = os.environ["JUJU_UNIT_NAME"]
    if needs_a_hook(unit.partition("/")[0], Progress[seen]):
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # That hook may have to start another.
        os.execvp("juju-exec", ["juju-exec", "-u", unit, _DISPATCH])


def needs_a_hook(application: str, seen: Progress) -> bool:
    """Wait for news. Return false if the request is gone: whatever ended it brings its own hook."""
    faults = 0
    while faults < _MOST_FAULTS:
        wait(PAUSE)
        faults += 1
        with contextlib.suppress(ClusterError):
            # A new connection each time, so that its faults do not add up.
            latest = Application(client.in_cluster(), application).run(_progress)
            if latest is None:
                return False
            if latest not in (seen, Progress.PENDING):
                return True
            seen, faults = latest, 0
    return False


def _progress(live: Snapshot) -> Progress | None:
    if (request := live.node_request) is None:
        return None
    return Progress.DECLINED if request.ended else progress(live, request)[0]
