"""Keep a guest running until Ctrl-C, so that each run of the tests need not boot one."""

import contextlib
import signal

from tests.sandbox import binaries

from .harness import cluster

signal.signal(signal.SIGTERM, signal.default_int_handler)
with (
    contextlib.suppress(KeyboardInterrupt),
    cluster.started(binaries.kubernetes_version()) as folder,
):
    print(f"To use this guest: export SANDBOX_NODE={folder}", flush=True)
    signal.pause()
