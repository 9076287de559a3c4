"""One HTTP exchange with the API server, through lightkube."""

from __future__ import annotations

import logging
import os
import queue
import re
import ssl
import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .._errors import BadCertificate, ClusterError, NoCredentials, Unavailable

if TYPE_CHECKING:
    import lightkube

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


class LightkubeTransport:
    """lightkube's connection, TLS and authentication, carrying plain JSON.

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
            tls = adapter.verify_cluster(config.cluster, config.user, config.abs_file, use_proxy)
            self._session = adapter.httpx.Client(
                base_url=config.cluster.server,
                verify=tls,
                auth=adapter.user_auth(config.user),
                trust_env=use_proxy,
            )
        except ssl.SSLError as error:
            raise BadCertificate(f"a certificate file is unreadable: {error}") from error
        except OSError as error:  # OpenSSL does not say which file.
            raise NoCredentials(f"a certificate file: {error.strerror or error}") from error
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
        # The session's timeout holds for each read alone, and not at all for a name lookup. A
        # charm may install no signal handler, so only another thread can be given up on in time.
        results: queue.SimpleQueue[Response | ClusterError] = queue.SimpleQueue()

        def attempt() -> None:
            try:
                results.put(self._exchange(request, timeout))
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

    def _exchange(self, request: Request, timeout: float) -> Response:
        deadline = time.monotonic() + timeout
        with self._session.stream(
            request.method,
            request.path,
            params=request.params,
            content=request.body,
            headers={"Content-Type": request.content_type, "Accept": "application/json"},
            timeout=timeout,
            extensions=self._extensions,
        ) as response:
            chunks: list[bytes] = []
            for chunk in response.iter_bytes():
                if time.monotonic() > deadline:  # Nobody is waiting for the rest.
                    raise TimeoutError
                chunks.append(chunk)
        body = b"".join(chunks)
        token = response.request.headers.get("Authorization", "").partition(" ")[2]
        if token and response.status_code >= 300:  # A gateway may quote what it turned down.
            body = body.replace(token.encode(), b"[token]")
        return Response(response.status_code, body, response.headers.get("Retry-After", ""))


def in_cluster() -> Transport:
    """Connect as this pod's service account: never by a kubeconfig, nor through a proxy."""
    import lightkube
    from lightkube.config import kubeconfig

    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}", "") for part in ("HOST", "PORT"))
    if not (host and port.isdecimal()):
        raise NoCredentials("KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is not set")
    try:
        config = lightkube.KubeConfig.from_service_account(kubeconfig.SERVICE_ACCOUNT).get()
    except UnicodeError:
        raise NoCredentials("its token or namespace is not text") from None
    except (OSError, ValueError, lightkube.ConfigError) as error:
        raise NoCredentials(_file_problem(error)) from error
    assert config is not None and config.user is not None
    config.user.token = (config.user.token or "").strip()  # lightkube 0.17 would send a newline.
    if not re.fullmatch(r"[!-~]+", config.user.token):
        raise NoCredentials("its token is empty or damaged")
    # For an empty file lightkube says "default", where a namesake of ours may live.
    if not (config.context.namespace or "").strip():
        raise NoCredentials("its namespace is empty")
    return LightkubeTransport(config, use_proxy=False)


def _is_not_our_request(record: logging.LogRecord) -> bool:
    """Drop the HTTP package's trace: it can quote a header, and each line starts `juju-log`."""
    return threading.current_thread().name != _THREAD_NAME


def _file_problem(error: BaseException) -> str:
    """Name a file by its last part, since a service account's path would fill a status."""
    cause = error.__context__ or error
    if isinstance(cause, OSError) and cause.filename and cause.strerror:
        return f"{cause.filename.rpartition('/')[2]}: {cause.strerror.lower()}"
    return str(error)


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
