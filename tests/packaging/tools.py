"""Running the tools that users run."""

import os
import subprocess
import sys
import sysconfig


def run(*command, cwd, env=None):
    # A git hook's variables would point git at the developer's own repository.
    hidden = ("GIT_", "PYTHONPATH", "VIRTUAL_ENV")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    # uv passes over a virtual environment's Python, and the machine may have no other 3.12.
    path = f"{sysconfig.get_path('scripts')}:{sys.base_prefix}/bin:{os.environ['PATH']}"
    env = {**inherited, "PATH": path, **(env or {})}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
