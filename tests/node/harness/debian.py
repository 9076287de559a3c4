"""Debian's packages, unpacked into the user's cache folder. Nothing is installed."""

import os
import pathlib
import platform
import shutil
import subprocess
import sys

SUITE = "trixie"
KEYRING = pathlib.Path("/usr/share/keyrings/debian-archive-keyring.gpg")
PACKAGES = {
    "emulator": ["qemu-system-x86", "e2fsprogs"],
    "guest": ["busybox-static", "containerd", "crun", "mount", "runc"],
    "charm": ["python3"],
}
"""Each of these gets a folder, with everything that it depends on."""
PYTHON_VERSION = "3.13"
"""That of python3 in the suite."""


def fetch(folder):
    """Fill a folder with one for each key of `PACKAGES`, and "kernel" and "cni"."""
    apt = _Apt(folder / "apt")
    for name, packages in PACKAGES.items():
        print(f"Fetching {', '.join(packages)} from Debian", file=sys.stderr, flush=True)
        apt.run("apt-get", "install", "--download-only", "--no-install-recommends", "-y", *packages)
        apt.unpack(folder / name)
    print("Fetching the kernel from Debian", file=sys.stderr, flush=True)
    kernel = apt.run("apt-cache", "depends", "linux-image-cloud-amd64").split("Depends:")[1]
    for name, package in (("kernel", kernel.split()[0]), ("cni", "containernetworking-plugins")):
        apt.run("apt-get", "download", package)
        apt.unpack(folder / name)
    shutil.rmtree(folder / "apt")


def command(root, program):
    """Run an unpacked program on its own C library, so that the host's release does not matter."""
    libraries = root / "usr/lib/x86_64-linux-gnu"
    return [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, root / program]


def compile_python(folder, sources, path_in_guest):
    """Compile modules with the Python of container `charm`, here on the host where it is quick."""
    python = command(folder / "charm", f"usr/bin/python{PYTHON_VERSION}")
    options = ["-qq", "--invalidation-mode", "unchecked-hash", "-d", path_in_guest, sources]
    environment = {"PYTHONHOME": str(folder / "charm/usr")}
    subprocess.run([*python, "-SBm", "compileall", *options], env=environment, check=True)


def mirror():
    """The mirror from which this machine takes its own release of Debian."""
    if chosen := os.environ.get("SANDBOX_DEBIAN_MIRROR"):
        return chosen
    system = platform.freedesktop_os_release()
    if system["ID"] == "debian":
        query = ["--no-release-info", "--format", "$(REPO_URI)"]
        query += [f"Release: {system['VERSION_CODENAME']}", "Component: main"]
        if found := subprocess.check_output(["apt-get", "indextargets", *query], text=True).split():
            return found[0]
    raise RuntimeError("apt's sources name no Debian mirror: set SANDBOX_DEBIAN_MIRROR to one")


class _Apt:
    """apt with a state of its own, in which nothing is installed."""

    def __init__(self, folder):
        if not (shutil.which("apt-get") and KEYRING.exists()):
            raise RuntimeError("the node tier needs the packages apt and debian-archive-keyring")
        self._archives = folder / "cache/archives"
        for path in (folder / "lists/partial", self._archives / "partial", folder / "empty"):
            path.mkdir(parents=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {SUITE} main\n")
        settings = {
            "APT::Architecture": "amd64",
            "APT::Sandbox::User": "root",  # Stay who we are: the user _apt cannot write here.
            "Debug::NoLocking": "true",
            "Dir::Cache": folder / "cache",
            "Dir::Etc::main": folder / "status",
            "Dir::Etc::parts": folder / "empty",
            "Dir::Etc::preferences": folder / "status",
            "Dir::Etc::preferencesparts": folder / "empty",
            "Dir::Etc::sourcelist": folder / "sources.list",
            "Dir::Etc::sourceparts": folder / "empty",
            "Dir::State": folder,
            "Dir::State::status": folder / "status",
        }
        # Of the host's settings take proxies and the like, but no hook: those act on the host.
        inherited = subprocess.check_output(["apt-config", "dump", "Acquire"], text=True)
        own = "".join(f'{key} "{value}";\n' for key, value in settings.items())
        (folder / "apt.conf").write_text(inherited + own)
        self._environment = {**os.environ, "APT_CONFIG": str(folder / "apt.conf"), "LC_ALL": "C"}
        self.run("apt-get", "update", "--error-on=any")

    def run(self, *command):
        done = subprocess.run(
            command, env=self._environment, cwd=self._archives, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    def unpack(self, folder):
        """Unpack what has been downloaded, and forget it."""
        for package in sorted(self._archives.glob("*.deb")):
            self.run("dpkg-deb", "--extract", str(package), str(folder))
            package.unlink()
