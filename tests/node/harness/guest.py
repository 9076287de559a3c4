"""A virtual machine, emulated in software, and a shell inside it."""

import contextlib
import secrets
import shlex
import socket
import threading

from tests.sandbox.processes import Child, Exited
from tests.sandbox.waiting import wait_for

from . import debian

TIMEOUT = 900
"""For anything that the guest does. It is many times slower on a busy host."""
ADDRESS = "10.96.0.15"
API_SERVER = "10.96.0.1"
"""The address of the Service `kubernetes`. QEMU answers it, so no kube-proxy is needed."""
HUGE_PAGES = 32
# Most of these only save time under emulation.
_KERNEL_FLAGS = (
    f"console=ttyS0 panic=-1 quiet hugepages={HUGE_PAGES} audit=0 cryptomgr.notests"
    " hardened_usercopy=off highres=off init_on_alloc=0 lsm=capability mitigations=off"
    " no_timer_check nokaslr norandmaps nosoftlockup preempt=none psi=0"
    " randomize_kstack_offset=off transparent_hugepage=never tsc=reliable"
)


class BootFailed(RuntimeError):
    pass


@contextlib.contextmanager
def booted(machine, folder, api_port, *, zones=1):
    """Run a guest with 4 GiB of memory, and one CPU in each of its NUMA zones."""
    emulator = machine.debian / "emulator"
    # With `restrict`, this one port is all that the guest can reach.
    relay = shlex.join([f"{machine.debian}/guest/usr/bin/busybox", "nc", "127.0.0.1"])
    network = f"user,id=net,restrict=on,ipv6=off,net=10.96.0.0/16,guestfwd=tcp:{API_SERVER}:443"
    options = [
        *("-accel", "tcg,thread=single"),  # With a thread for each CPU, QEMU 10.0 can abort.
        *("-cpu", "Westmere", "-smp", f"{zones},sockets={zones}", "-m", 4096),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
        *("-L", emulator / "usr/share/qemu", "-L", emulator / "usr/share/seabios"),
        *("-kernel", machine.kernel, "-initrd", machine.initramfs, "-append", _KERNEL_FLAGS),
        *("-drive", f"file={_escape(machine.disk)},format=raw,if=virtio,snapshot=on"),
        *("-netdev", f"{network}-cmd:{_escape(relay)} {api_port}"),
        *("-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-serial-pci"),
        *("-serial", "file:console.log"),
    ]
    for number, name in enumerate(("shell", "input"), 1):
        options += ["-chardev", f"socket,id={name},path={name}.socket,server=on,wait=off"]
        options += ["-device", f"virtserialport,chardev={name},nr={number}"]
    for zone in range(zones):
        options += ["-object", f"memory-backend-ram,id=memory{zone},size={4096 // zones}M"]
        options += ["-numa", f"node,nodeid={zone},cpus={zone},memdev=memory{zone}"]
    environment = {
        "QEMU_MODULE_DIR": str(emulator / "usr/lib/x86_64-linux-gnu/qemu"),
        "TMPDIR": str(folder),  # For what the guest writes to its disk.
    }
    console = folder / "console.log"
    console.write_text("")
    command = [*debian.command(emulator, "usr/bin/qemu-system-x86_64"), *options]
    qemu = Child(command, folder / "qemu.log", env=environment, cwd=folder)

    def is_up():
        qemu.check()
        return "The guest is up." in console.read_text(errors="replace")

    try:
        try:
            wait_for(is_up, "the guest to boot", TIMEOUT)
        except (Exited, TimeoutError) as error:
            shown = console.read_text(errors="replace")[-8000:]
            raise BootFailed(f"{error}\nThe guest's console:\n{shown}") from None
        yield
    finally:
        qemu.stop()


def _escape(value):
    return str(value).replace(",", ",,")


class Shell:
    """Runs commands in the guest, as its root, one at a time."""

    def __init__(self, folder):
        self._lock = threading.Lock()
        self._shell, self._input = (socket.socket(socket.AF_UNIX) for _ in range(2))
        for name, connection in (("shell", self._shell), ("input", self._input)):
            connection.settimeout(TIMEOUT)
            connection.connect(str(folder / f"{name}.socket"))

    def close(self):
        self._shell.close()
        self._input.close()

    def run(self, command, input=b"", *, check=True):
        """Return what the command prints. Unless `check` is false, it must succeed."""
        mark = secrets.token_hex(8)
        source = f"head -c {len(input)} /dev/input-from-host" if input else "true"
        line = f"echo {mark}; {source} | (eval {shlex.quote(command)}); echo ' '$? {mark}.\n"
        with self._lock:
            self._shell.sendall(line.encode())
            self._input.sendall(input)
            received = bytearray()
            while not received.endswith(f"{mark}.\n".encode()):
                if not (chunk := self._shell.recv(1 << 16)):
                    raise ConnectionError("the guest has stopped")
                received += chunk
        # What precedes the first mark is left over from a command that was interrupted.
        reply = received.decode(errors="replace").partition(f"{mark}\n")[2]
        output, code, _ = reply.rsplit(" ", 2)
        if check and code != "0":
            raise RuntimeError(f"in the guest, `{command}` exited with {code}:\n{output}")
        return output.strip()

    def write(self, path, content):
        self.run(f"cat > {shlex.quote(path)}", content.encode())
