"""Running the tools that users run."""

import os
import subprocess
import sysconfig


def run(*command, cwd, env=None):
    # A git hook's variables would point git at the developer's own repository.
    hidden = ("GIT_", "PYTHONPATH", "VIRTUAL_ENV")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
    env = {**inherited, "PATH": path, **(env or {})}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
