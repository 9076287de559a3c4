"""Programs from conda-forge, fetched once into the user's cache folder."""

import fcntl
import os
import pathlib
import shutil
import subprocess
import sys

DEFAULT_KUBERNETES = "1.34"

# In a process of its own: rattler's threads would outlive the download, and ignore Ctrl-C.
_INSTALL = """
import asyncio, os, pathlib, sys
import rattler

async def install(prefix, downloads, *specs):
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=pathlib.Path(downloads, "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=pathlib.Path(downloads, "packages"), show_progress=False
    )

try:
    asyncio.run(install(*sys.argv[1:]))
except Exception as error:
    sys.exit(str(error).strip())
os._exit(0)
"""


def kubernetes_version():
    return os.environ.get("SANDBOX_KUBERNETES") or DEFAULT_KUBERNETES


def cache_folder():
    home = os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache"
    return pathlib.Path(home, "charm-resource-patch")


def minor(version):
    return int(version.removesuffix("+next").split(".")[1])


def control_plane(version):
    """The folder that holds etcd and the three Kubernetes servers."""
    version = version.removesuffix("+next")
    return fetch(f"kubernetes-{version}", f"kubernetes-server {version}.*", "etcd")


def kubectl(version):
    version = version.removesuffix("+next")
    return fetch(f"kubectl-{version}", f"kubernetes-client {version}.*") / "kubectl"


def python(version):
    return fetch(f"python-{version}", f"python {version}.*", "pip") / f"python{version}"


def fetch(name, *specs):
    """Install packages unless they are cached, and return their bin folder."""
    prefix = cache_folder() / name
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _install(prefix, specs)
                complete.touch()
    return prefix / "bin"


def _install(prefix, specs):
    downloads = prefix.with_name(f"{prefix.name}.downloads")
    title = f"Fetching {', '.join(specs)} from conda-forge"
    command = [sys.executable, "-c", _INSTALL, prefix, downloads, *specs]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            errors = _wait_with_progress(process, title, downloads)
        finally:
            process.kill()
    if process.returncode:
        raise RuntimeError(f"{title} failed:\n{errors}")
    shutil.rmtree(downloads, ignore_errors=True)


def _wait_with_progress(process, title, downloads):
    on_terminal = sys.stderr.isatty()
    print(title, end="" if on_terminal else "\n", file=sys.stderr, flush=True)
    while True:
        try:
            errors = process.communicate(timeout=0.5 if on_terminal else 3)[1]
        except subprocess.TimeoutExpired:
            line = f"{_size(downloads) >> 20} MiB so far"
            line = f"\r{title}: {line}" if on_terminal else f"  {line}\n"
            print(line, end="", file=sys.stderr, flush=True)
        else:
            if on_terminal:
                print(file=sys.stderr)
            return errors


def _size(folder):
    try:
        return sum(path.lstat().st_size for path in folder.rglob("*"))
    except OSError:  # Files move while they are unpacked.
        return 0
