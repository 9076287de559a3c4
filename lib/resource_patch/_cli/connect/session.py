"""Connect as a kubeconfig's user.

lightkube runs no `v1` credential plugin, takes no certificate from one, and hides its prompts; and
0.17 reads no `tokenFile`. So we fetch the credentials, and hand lightkube the result.
"""

from __future__ import annotations

import base64
import json
import os
import pathlib
import re
import subprocess
import sys

from ..._errors import ClusterError, NoCredentials
from ..._kube.client import Api
from ..._kube.objects import Json
from ..._kube.transport import Transport, httpx
from ..._text import quote
from ..failure import Failure, bad_input
from .kubeconfig import Context
from .proxy import proxy_for

_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
_CLIENT_PAIR = ("client-certificate", "client-key")


class Session(httpx.BaseTransport):
    """A transport that renews its credentials when they expire, as in a long wait they may."""

    def __init__(self, context: Context) -> None:
        self.server = _server(context)
        self._context = context
        self._transport = _connect(context)
        self._replies: dict[httpx.URL, bytes] | None = None

    def api(self) -> Api:
        """Return a client that has a budget for faults of its own."""
        return Api(self, self.server, self._context.namespace)

    def read_once(self) -> None:
        """From now on repeat the first reply to each read, so that all answers rest on one view."""
        self._replies = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        """Make one attempt, and after a 401 another with new credentials."""
        if self._replies is None or request.method != "GET":
            return self._send(request)
        if request.url in self._replies:
            return httpx.Response(200, content=self._replies[request.url])
        response = self._send(request)
        # A gateway's page in place of an object has to be asked for again.
        if response.status_code == 200 and response.content.rstrip().endswith(b"}"):
            self._replies[request.url] = response.content
        return response

    def _send(self, request: httpx.Request) -> httpx.Response:
        response = self._transport.handle_request(request)
        if response.status_code == 401:
            self._transport = _connect(self._context)
            response = self._transport.handle_request(request)
        if response.status_code == 401:
            raise NoCredentials(
                f"the cluster does not accept those of context {self._context.name}"
            )
        return response


def _connect(context: Context) -> Transport:
    if any(key in context.user for key in _IMPERSONATION):
        raise bad_input(f"context {context.name} impersonates a user, which is not supported")
    has = {part: {part, f"{part}-data"} & context.user.keys() for part in _CLIENT_PAIR}
    if lacks := [part for part in has if any(has.values()) and not has[part]]:
        raise bad_input(f"the user of context {context.name} has no {lacks[0]}")
    try:
        cluster = {**context.cluster, "server": _server(context)}
        user, proxy = _with_clean_token(context), proxy_for(cluster)
        return Transport(cluster, user, _as_url(proxy, "http") if proxy else None)
    except (ClusterError, Failure):
        raise
    except ImportError as error:
        cause = "a SOCKS proxy needs the Python package socksio"
        raise bad_input(cause, "install it beside this command") from error
    except Exception as error:  # What a wrong type raises depends on lightkube's version.
        cause = f"context {context.name} of the kubeconfig is malformed ({type(error).__name__})"
        raise bad_input(cause) from None


def _server(context: Context) -> str:
    return _as_url(context.cluster["server"], "https")


def _as_url(address: str, default_scheme: str) -> str:
    return address if "://" in address else f"{default_scheme}://{address}"


def _with_clean_token(context: Context) -> Json:
    """A token that was pasted or decoded from a Secret often ends in a newline."""
    user = _credentials(context)
    if isinstance(token := user.get("token"), str):
        user["token"] = token = token.strip()
        if not re.fullmatch(r"[!-~]*", token):
            cause = f"the token of context {context.name} has a space or another stray character"
            raise bad_input(cause, "copy it again, on one line")
    return user


def _credentials(context: Context) -> Json:
    user = dict(context.user)
    plugin, provider = user.pop("exec", None), user.pop("auth-provider", None)
    if file := user.pop("tokenFile", None):
        try:
            user["token"] = pathlib.Path(file).read_text()
        except OSError as error:
            raise NoCredentials(f"cannot read {file}: {error.strerror}") from error
    if "token" in user:
        return user
    if plugin:
        return user | _run_plugin(plugin, context.cluster)
    if provider:
        user["token"] = provider.get("config", {}).get("id-token")
        if not user["token"]:
            raise NoCredentials(f"auth-provider {quote(provider.get('name'))} is not supported")
    return user


def _run_plugin(plugin: Json, cluster: Json) -> Json:
    command: str = plugin["command"]
    may_ask = plugin.get("interactiveMode") != "Never" and bool(sys.stdin and sys.stdin.isatty())
    spec: Json = {"interactive": may_ask}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = {key: value for key, value in cluster.items() if key != "extensions"}
    question = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    environment = {entry["name"]: entry["value"] for entry in plugin.get("env") or ()}
    try:
        finished = subprocess.run(
            [command, *(plugin.get("args") or ())],
            env={**os.environ, **environment, "KUBERNETES_EXEC_INFO": json.dumps(question)},
            stdin=None if may_ask else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=False,
        )
    except OSError as error:
        hint = f" ({plugin['installHint']})" if plugin.get("installHint") else ""
        raise NoCredentials(f"cannot run plugin {command}: {error.strerror}{hint}") from error
    if finished.returncode:
        raise NoCredentials(f"plugin {command} exited with {finished.returncode}")
    try:
        status = json.loads(finished.stdout)["status"]
        if "clientKeyData" not in status:
            return {"token": status["token"]}
        return {
            "token": status.get("token") or None,
            "client-certificate-data": _encoded(status["clientCertificateData"]),
            "client-key-data": _encoded(status["clientKeyData"]),
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        raise NoCredentials(f"plugin {command} printed no credentials") from None


def _encoded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()
