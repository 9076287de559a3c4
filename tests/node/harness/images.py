"""The images that Juju's pods name, as one archive for `ctr images import`."""

import hashlib
import io
import json
import tarfile

IDLE = "trap 'exit 0' TERM; sleep 999999 & wait"
"""A shell command that does nothing, and ends as soon as it is asked to."""
_WITH_BUSYBOX = ["pause:1", "tenant:1", "workload:1", "sidecar:1", "jujud-operator:3.6.9"]
_WITH_PYTHON = ["charm-base:ubuntu-24.04"]


def write_archive(path, busybox, python):
    """`busybox` and `python` are the folders that become the two layers."""
    layers = [_pack(busybox), _pack(python)]
    files = {f"{number}.tar": layer for number, layer in enumerate(layers)}
    manifest = []
    for count, names in ((1, _WITH_BUSYBOX), (2, _WITH_PYTHON)):
        digests = [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers[:count]]
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": ["sh", "-c", IDLE]},
            "rootfs": {"type": "layers", "diff_ids": digests},
        }
        files[f"{count}.json"] = json.dumps(config).encode()
        manifest.append(
            {
                "Config": f"{count}.json",
                "Layers": list(files)[:count],
                "RepoTags": [f"registry.invalid/{name}" for name in names],
            }
        )
    files["manifest.json"] = json.dumps(manifest).encode()
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def _pack(folder):
    def owned_by_root(entry):
        entry.uid = entry.gid = 0
        if entry.isdir() or entry.mode & 0o100:
            entry.mode |= 0o055
        entry.mode |= 0o044  # Whatever the umask was, a container may run as anyone.
        return entry

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name, filter=owned_by_root)
    return packed.getvalue()
