"""Choose a proxy as kubectl does.

httpx would also heed `ALL_PROXY`, would send even loopback requests to a proxy, and in some
versions reads no address range in `NO_PROXY`.
"""

from __future__ import annotations

import ipaddress
import os
import urllib.parse

from ..._kube.objects import Json


def proxy_for(cluster: Json) -> str:
    """Return the URL of the proxy that leads to a kubeconfig's cluster, or nothing."""
    if proxy := cluster.get("proxy-url"):
        return proxy
    server = urllib.parse.urlsplit(str(cluster["server"]))
    host = server.hostname or ""
    port = server.port or (80 if server.scheme == "http" else 443)
    exempt = ["127.0.0.0/8", "::1", *_variable("no_proxy").lower().split(",")]
    if host == "localhost" or any(_covers(entry.strip(), host, port) for entry in exempt):
        return ""
    return _variable(f"{server.scheme}_proxy")


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, host: str, port: int) -> bool:
    """Report whether one entry of `NO_PROXY` holds for a host."""
    if entry == "*":
        return True
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, only_port = entry.rpartition(":")
        if only_port != str(port):
            return False
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        domain = entry.removeprefix("*")
        return bool(domain) and (host == domain or host.endswith(f".{domain.removeprefix('.')}"))
    try:
        return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
