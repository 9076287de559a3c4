"""A real node for the sandbox: a kubelet and containerd in a guest that QEMU emulates.

See docs/explanation/sandbox.md.
"""
