"""The guest's kernel, initramfs and disk, built once into the user's cache folder."""

import dataclasses
import fcntl
import hashlib
import lzma
import pathlib
import platform
import re
import shutil
import subprocess
import sys

from tests.sandbox import binaries

from . import debian, images

HERE = pathlib.Path(__file__).parent
_DRIVERS = ("virtio_blk", "virtio_net", "overlay", "veth")
_UNUSED = shutil.ignore_patterns("doc", "gconv", "locale", "man", "zoneinfo")


@dataclasses.dataclass
class Machine:
    debian: pathlib.Path
    """The folder that `debian.fetch` filled."""
    kernel: pathlib.Path
    initramfs: pathlib.Path
    disk: pathlib.Path


def machine(version):
    """Build a guest with this version's kubelet, unless it is cached."""
    if platform.machine() != "x86_64":
        raise RuntimeError("the node tier needs an x86-64 host")
    packages = debian_packages()
    kubelet = binaries.control_plane(version) / "kubelet"

    def build(folder):
        print("Building the guest's disk", file=sys.stderr, flush=True)
        _write_initramfs(folder, packages)
        _write_disk(folder, packages, kubelet)

    sources = [HERE / name for name in ("build.py", "debian.py", "images.py")]
    recipe = "".join(path.read_text() for path in (*sources, *sorted(HERE.glob("files/*"))))
    built = _cached(f"guest-{version}", recipe, build)
    (kernel,) = packages.glob("kernel/boot/vmlinuz-*")
    return Machine(packages, kernel, built / "initramfs", built / "disk")


def debian_packages():
    return _cached("debian", repr([debian.SUITE, debian.PACKAGES]), debian.fetch)


def _cached(name, recipe, fill):
    """Return a folder that `fill` has filled since the text `recipe` last changed."""
    folder = binaries.cache_folder() / f"node-{name}"
    digest = hashlib.sha256(recipe.encode()).hexdigest()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / digest).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / digest).touch()
    return folder


def _write_initramfs(folder, packages):
    root = folder / "initramfs-files"
    busybox = packages / "guest/usr/bin/busybox"
    _add(root, {"init": HERE / "files/init", "bin/busybox": busybox}, "dev disk modules")
    for number, (name, content) in enumerate(_modules(packages / "kernel").items()):
        (root / f"modules/{number:02}-{name}.ko").write_bytes(content)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    command = [busybox, "cpio", "-o", "-H", "newc", "-F", folder / "initramfs"]
    subprocess.run(command, input=names, cwd=root, text=True, capture_output=True, check=True)
    shutil.rmtree(root)


def _modules(kernel):
    """The drivers' contents by name, each after those that it needs."""
    paths = {path.name.split(".")[0]: path for path in kernel.rglob("*.ko.xz")}
    ordered = {}

    def visit(name):
        content = lzma.decompress(paths[name].read_bytes())
        for needed in re.findall(r"[^,]+", re.search(rb"\0depends=(.*?)\0", content)[1].decode()):
            visit(needed)
        ordered.setdefault(name, content)

    for name in _DRIVERS:
        visit(name)
    return ordered


def _write_disk(folder, packages, kubelet):
    root = folder / "disk-files"
    shutil.copytree(packages / "guest", root, symlinks=True, ignore=_UNUSED)
    plugins = [f"usr/lib/cni/{name}" for name in ("host-local", "loopback", "ptp")]
    files = {
        "etc/boot": HERE / "files/boot",
        "etc/cni/net.d/pods.conflist": HERE / "files/pods.conflist",
        "etc/containerd/config.toml": HERE / "files/containerd.toml",
        "etc/group": "root:x:0:\n",
        "etc/hosts": "127.0.0.1 localhost guest\n",
        "etc/machine-id": f"{1:032}\n",
        "etc/os-release": 'PRETTY_NAME="guest"\n',
        "etc/passwd": "root:x:0:0::/:/bin/sh\n",
        "etc/resolv.conf": "",
        "usr/bin/kubelet": kubelet,
        **{path: packages / "cni" / path for path in plugins},
    }
    _add(root, files, "applets dev proc run sys tmp var/log")
    for name in ("mount", "umount"):  # They are setuid, and their owner is whoever runs this.
        (root / "usr/bin" / name).chmod(0o755)
    _link_applets(root / "applets", "/usr/bin/busybox", packages)
    (root / "usr/bin/sh").symlink_to("busybox")
    for name in ("bin", "lib", "lib64", "sbin"):
        (root / name).symlink_to(f"usr/{name}")
    _write_images(root / "images.tar", folder / "layers", packages)
    mke2fs = debian.command(packages / "emulator", "usr/sbin/mke2fs")
    options = ["-q", "-t", "ext4", "-O", "^has_journal,^metadata_csum", "-d", root]
    environment = {"MKE2FS_CONFIG": str(packages / "emulator/etc/mke2fs.conf")}
    command = [*mke2fs, *options, folder / "disk", "6G"]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    shutil.rmtree(root)


def _write_images(path, layers, packages):
    busybox, python = layers / "busybox", layers / "python"
    files = {f"opt/{name}": HERE / "files" / name for name in ("containeragent", "pebble")}
    files |= {"bin/busybox": packages / "guest/usr/bin/busybox", "srv/v1/health": "ok"}
    _add(busybox, files, "tmp")
    _link_applets(busybox / "bin", "busybox", packages)

    shutil.copytree(packages / "charm/usr", python / "usr", symlinks=True, ignore=_UNUSED)
    for name in ("lib", "lib64"):
        (python / name).symlink_to(f"usr/{name}")
    # Debian compiles the standard library as it installs it; under emulation that takes minutes.
    library = f"usr/lib/python{debian.PYTHON_VERSION}"
    debian.compile_python(packages, python / library, f"/{library}")
    images.write_archive(path, busybox, python)
    shutil.rmtree(layers)


def _add(root, files, folders):
    """Add empty folders, and files given as text or as the path of a file to copy."""
    for name in folders.split():
        (root / name).mkdir(parents=True, exist_ok=True)
    for name, source in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.encode() if isinstance(source, str) else source.read_bytes())
        path.chmod(0o755)


def _link_applets(folder, target, packages):
    listed = subprocess.check_output([packages / "guest/usr/bin/busybox", "--list"], text=True)
    for name in set(listed.split()) - {"busybox"}:
        (folder / name).symlink_to(target)
