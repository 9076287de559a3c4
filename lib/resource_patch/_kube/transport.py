"""One HTTP exchange with the API server: from a hook, or with a kubeconfig."""

from __future__ import annotations

import contextlib
import http.client
import logging
import os
import pathlib
import queue
import re
import select
import ssl
import sys
import threading
import time
import urllib.parse
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .._errors import BadCertificate, ClusterError, NoCredentials, Unavailable

if TYPE_CHECKING:
    import lightkube

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"

_THREAD_NAME = "resource-patch request"
_HTTP_LOGGERS = ("httpx{}", "httpcore{}.connection", "httpcore{}.http11", "httpcore{}.proxy")
_NO_ANSWER = "no answer in time"


class Request(NamedTuple):
    """What to send; `path` is already escaped."""

    method: str
    path: str
    params: Mapping[str, str]
    body: bytes | None = None
    content_type: str = "application/json"
    as_user: str = ""


class Response(NamedTuple):
    """What came back, whatever its status code."""

    code: int
    body: bytes
    retry_after: str = ""


class Transport(Protocol):
    """Carries requests to a cluster; `resource_patch.testing` has one that stays in memory."""

    namespace: str

    def send(self, request: Request, timeout: float) -> Response:
        """Make one attempt, or raise `Unavailable` or `BadCertificate`."""
        ...


class ServiceAccountTransport:
    """A hook's connection. Importing lightkube would add half again to a settled hook."""

    def __init__(
        self, host: str, port: int, tls: ssl.SSLContext, token: str, namespace: str
    ) -> None:
        self.namespace = namespace
        self._connect = lambda: http.client.HTTPSConnection(host, port, context=tls)
        self._token = token
        self._idle: list[http.client.HTTPSConnection] = []

    def send(self, request: Request, timeout: float) -> Response:
        """Make one attempt, or raise `Unavailable` or `BadCertificate`."""
        return _in_time(self._exchange, request, timeout)

    def close(self) -> None:
        """Close the connection that is kept for the next request."""
        while self._idle:
            self._idle.pop().close()

    __del__ = close

    def _exchange(self, request: Request, timeout: float) -> Response:
        deadline = time.monotonic() + timeout
        connection = self._idle.pop() if self._idle else self._connect()
        query = f"?{urllib.parse.urlencode(request.params)}" if request.params else ""
        try:
            if connection.sock and _is_readable(connection.sock):  # The server has closed it.
                connection.close()
            connection.timeout = timeout
            if connection.sock:
                connection.sock.settimeout(timeout)
            headers = {**_headers(request), "Authorization": f"Bearer {self._token}"}
            connection.request(request.method, request.path + query, request.body, headers)
            with connection.getresponse() as response:
                body = _read_until(deadline, iter(lambda: response.read1(2**16), b""))
                if response.length:
                    raise http.client.IncompleteRead(b"")
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return _response(response.status, body, response.getheader("Retry-After"), self._token)


class LightkubeTransport:
    """lightkube's connection, TLS and authentication, for a kubeconfig.

    lightkube's typed calls drop the fields that their models lack, and cannot resume a listing or
    bound a single request. So we give its TLS settings and credentials to a session of our own,
    from the HTTP package that it uses: httpx or httpx2, depending on its version.
    """

    def __init__(
        self, config: lightkube.SingleConfig, *, use_proxy: bool, server_name: str | None = None
    ) -> None:
        import lightkube
        import lightkube.config.client_adapter

        adapter: Any = lightkube.config.client_adapter
        try:
            with _reading_certificates():
                tls = adapter.verify_cluster(
                    config.cluster, config.user, config.abs_file, use_proxy
                )
                self._session = adapter.httpx.Client(
                    base_url=config.cluster.server,
                    verify=_as_go_verifies(tls),
                    auth=adapter.user_auth(config.user),
                    trust_env=use_proxy,
                )
        except (ValueError, lightkube.ConfigError) as error:
            raise NoCredentials(str(error)) from error
        self.namespace: str = config.namespace.strip()
        # The name that the server is asked for, and that its certificate must have.
        self._extensions = {"sni_hostname": server_name} if server_name else {}
        for name in _HTTP_LOGGERS:
            for generation in ("", "2"):
                logging.getLogger(name.format(generation)).addFilter(_is_not_our_request)

    def send(self, request: Request, timeout: float) -> Response:
        """Make one attempt, or raise `Unavailable` or `BadCertificate`."""
        return _in_time(self._exchange, request, timeout)

    def _exchange(self, request: Request, timeout: float) -> Response:
        deadline = time.monotonic() + timeout
        with self._session.stream(
            request.method,
            request.path,
            params=request.params,
            content=request.body,
            headers=_headers(request),
            timeout=timeout,
            extensions=self._extensions,
        ) as response:
            body = _read_until(deadline, response.iter_bytes())
        token = response.request.headers.get("Authorization", "").partition(" ")[2]
        return _response(response.status_code, body, response.headers.get("Retry-After"), token)


def service_account() -> pathlib.Path:
    """Return the folder of this pod's credentials. A test may have moved it for lightkube."""
    lightkubes = sys.modules.get("lightkube.config.kubeconfig")
    return pathlib.Path(getattr(lightkubes, "SERVICE_ACCOUNT", SERVICE_ACCOUNT))


def in_cluster() -> ServiceAccountTransport:
    """Connect as this pod's service account: never by a kubeconfig, nor through a proxy."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}", "") for part in ("HOST", "PORT"))
    if not (host and port.isdecimal()):
        raise NoCredentials("KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is not set")
    token, namespace = _account_file("token"), _account_file("namespace")
    if not re.fullmatch(r"[!-~]+", token):
        raise NoCredentials("its token is empty or damaged")
    if not namespace:
        raise NoCredentials("its namespace is empty")
    with _reading_certificates():
        tls = ssl.create_default_context(cafile=service_account() / "ca.crt")
    return ServiceAccountTransport(host, int(port), _as_go_verifies(tls), token, namespace)


def _as_go_verifies(tls: ssl.SSLContext) -> ssl.SSLContext:
    """Accept what kubectl accepts: a CA that has no key usage, and one that is not a root.

    Python 3.13 refuses the first, and Python 3.12 the second. The chain and the name are verified.
    """
    tls.verify_flags = tls.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return tls


def _account_file(name: str) -> str:
    try:
        return (service_account() / name).read_text("utf-8").strip()
    except UnicodeError:
        raise NoCredentials(f"its {name} is not text") from None
    except OSError as error:  # The whole path would fill a status.
        raise NoCredentials(f"{name}: {str(error.strerror).lower()}") from error


@contextlib.contextmanager
def _reading_certificates() -> Generator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise BadCertificate(f"a certificate file is unreadable: {error}") from error
    except OSError as error:  # OpenSSL does not say which file.
        raise NoCredentials(f"a certificate file: {error.strerror or error}") from error


def _in_time(
    exchange: Callable[[Request, float], Response], request: Request, timeout: float
) -> Response:
    # A socket's timeout holds for each read alone, and not at all for a name lookup. A charm may
    # install no signal handler, so only another thread can be given up on in time.
    results: queue.SimpleQueue[Response | ClusterError] = queue.SimpleQueue()

    def attempt() -> None:
        try:
            results.put(exchange(request, timeout))
        except Exception as error:  # Which package's these are depends on lightkube.
            results.put(_translate(error))  # The original can quote the token.

    try:
        threading.Thread(target=attempt, name=_THREAD_NAME, daemon=True).start()
        result = results.get(timeout=timeout)
    except queue.Empty:
        result = Unavailable(_NO_ANSWER)
    except RuntimeError as error:  # The pod is at its limit of processes.
        result = Unavailable(str(error))
    if isinstance(result, ClusterError):
        raise result
    return result


def _headers(request: Request) -> dict[str, str]:
    return {
        "Content-Type": request.content_type,
        "Accept": "application/json",
        "User-Agent": "charm-resource-patch",
        **({"Impersonate-User": request.as_user} if request.as_user else {}),
    }


def _is_readable(sock: ssl.SSLSocket) -> bool:
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return bool(poll.poll(0))


def _read_until(deadline: float, chunks: Iterable[bytes]) -> bytes:
    body = bytearray()
    for chunk in chunks:
        if time.monotonic() > deadline:  # Nobody is waiting for the rest.
            raise TimeoutError
        body += chunk
    return bytes(body)


def _response(code: int, body: bytes, retry_after: str | None, token: str) -> Response:
    if token and code >= 300:  # A gateway may quote what it turned down.
        body = body.replace(token.encode(), b"[token]")
    return Response(code, body, retry_after or "")


def _is_not_our_request(record: logging.LogRecord) -> bool:
    """Drop the HTTP package's trace: it can quote a header, and each line starts `juju-log`."""
    return threading.current_thread().name != _THREAD_NAME


def _translate(error: BaseException) -> ClusterError:
    kind = type(error).__name__
    if kind == "ConfigError":
        return NoCredentials(str(error))
    reason = _NO_ANSWER if "Timeout" in kind else "the connection broke"
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return BadCertificate(getattr(cause, "verify_message", None) or str(cause))
        if isinstance(cause, OSError) and cause.strerror and "Timeout" not in kind:
            reason = cause.strerror.lower()
        cause = cause.__cause__ or cause.__context__
    return Unavailable(reason)
