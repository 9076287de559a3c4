"""Child processes that cannot outlive us."""

import contextlib
import os
import signal
import subprocess

# The subshell waits for the end of a pipe that only we hold open, so it notices even our SIGKILL.
_WATCHDOG = 'exec 3<&0 </dev/null; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'


class Child:
    """A program in a process group of its own, whose output goes to a file."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "sh", *map(str, command)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
        self.pid = self._process.pid

    @property
    def exit_code(self):
        return self._process.poll()

    def check(self):
        if self._process.poll() is not None:
            tail = self.log.read_text(errors="replace")[-2000:]
            raise Exited(f"{self.log.stem} exited with {self._process.returncode}:\n{tail}")

    def stop(self):
        if not self._process.stdin.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._process.stdin.close()
            self._process.wait()


class Exited(RuntimeError):
    pass
