"""The guest itself: what it can reach, and how it fails."""

import dataclasses
import pathlib
import select
import socket

import pytest

from tests.sandbox import binaries
from tests.sandbox.waiting import wait_for

from .harness import build, guest

HOST = "10.96.0.2"
"""Unless it is restricted, QEMU takes this for the host's loopback address."""


def test_the_guest_reaches_only_the_api_server(cluster):
    def connects(address, port):
        command = f"nc -w 3 {address} {port} -e true && echo connected"
        return cluster.shell.run(command, check=False) == "connected"

    with socket.create_server(("127.0.0.1", 0)) as other:
        assert not connects(HOST, other.getsockname()[1])
        assert select.select([other], [], [], 0)[0] == []
    assert connects(guest.API_SERVER, 443)


def test_a_failed_boot_shows_the_console_and_leaves_no_process(tmp_path):
    empty = tmp_path / "empty disk"
    empty.write_bytes(bytes(1 << 20))
    machine = dataclasses.replace(build.machine(binaries.kubernetes_version()), disk=empty)

    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(guest.BootFailed, match="mounting /dev/vda on /disk failed"),
        guest.booted(machine, tmp_path, server.getsockname()[1]),
    ):
        pass

    def all_have_ended():
        folders = pathlib.Path("/proc").glob("[0-9]*/cwd")
        return not any(_leads_to(each, tmp_path) for each in folders)

    # On a busy host, a process is still listed for a moment after it is killed.
    wait_for(all_have_ended, "the guest's processes to end", timeout=10)


def _leads_to(link, folder):
    try:
        return link.readlink() == folder
    except OSError:
        return False
