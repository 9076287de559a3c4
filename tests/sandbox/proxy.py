"""A TLS proxy on the loopback address that records requests and injects faults."""

import contextlib
import dataclasses
import http.client
import http.server
import json
import socket
import ssl
import struct
import threading
from collections.abc import Callable

from . import certificates
from .audit import Request

_STATUSES = {
    401: ("Unauthorized", "Unauthorized"),
    403: ("Forbidden", 'it is forbidden: User "injected" cannot get resource "it" in API group ""'),
    404: ("NotFound", "the server could not find the requested resource"),
    409: ("Conflict", "Operation cannot be fulfilled: the object has been modified"),
    429: ("TooManyRequests", "Too many requests, please try again later."),
    500: ("InternalError", "Internal error occurred: etcdserver: leader changed"),
    503: ("ServiceUnavailable", "the server is currently unable to handle the request"),
}
FAULTS = ("refused", "reset", "silence", "cut-off", "not-json", "lost-reply", *_STATUSES)
"""Those that can pass. There is also "certificate"."""
_BEFORE_ANY_REQUEST = ("refused", "certificate")
_NO_REQUEST = Request("CONNECT", "", {})


@dataclasses.dataclass
class _Rule:
    stage: str
    effect: object
    at: int
    when: Callable | None
    times: int | None

    def covers(self, number, request):
        return self.times != 0 and number >= self.at and (not self.when or self.when(request))


class FaultProxy:
    """Stands between a client and the API server. Use it as a context manager.

    A rule starts at request number `at` (the first since `clear` is 1), covers only requests
    for which `when(request)` is true, and acts `times` times; None is for ever.
    """

    retry_after = "1"

    def __init__(self, cluster):
        self.requests = []
        self.injected = []
        """(request, fault), for each fault that a client met."""
        self.port = 0
        self._plane = plane = cluster.plane
        self._upstream_tls = ssl.create_default_context(cafile=plane.tls.authority)
        self._tls = _server_context(plane.tls)
        self._foreign_tls = _server_context(certificates.issue(plane.folder, "stranger"))
        self._rules = []
        self._errors = []
        self._lock = threading.RLock()
        self._listener = None

    def __enter__(self):
        self._listen()
        return self

    def __exit__(self, *_):
        self._stop_listening()
        self._raise_errors()

    def inject(self, fault, at=1, *, when=None, times=1):
        """Inject one of `FAULTS`, "certificate", or a reply as (code, JSON body).

        "cut-off" and "lost-reply" forward the request first. "refused" closes the port if it is
        for ever; otherwise it resets the connection before TLS, so that attempts can be counted.
        """
        assert isinstance(fault, tuple) or fault in (*FAULTS, "certificate"), fault
        assert not (when and fault in _BEFORE_ANY_REQUEST), "no request is sent: use `at`"
        self._rules.append(_Rule("fault", fault, at, when, times))
        self._prepare_for_next()

    def before(self, callback, at=1, *, when=None, times=1):
        """Call `callback()` before forwarding a request."""
        self._rules.append(_Rule("before", callback, at, when, times))

    def after(self, callback, at=1, *, when=None, times=1):
        """Call `callback()` once the server has answered, before the client hears of it.

        A write that meets a conflict does not count: a controller causes one now and then.
        """
        self._rules.append(_Rule("after", callback, at, when, times))

    def clear(self):
        """Drop the rules and the record, and count from 1 again."""
        with self._lock:
            self._rules, self.requests, self.injected = [], [], []
            self._listen()
        self._raise_errors()

    def _raise_errors(self):
        if self._errors:
            raise self._errors.pop()

    def _listen(self):
        if not self._listener:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            self.port = self._listener.getsockname()[1]
            threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()

    def _stop_listening(self):
        with self._lock:
            if self._listener:
                self._listener.shutdown(socket.SHUT_RDWR)
                self._listener.close()
                self._listener = None

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=listener.accept(), daemon=True).start()

    def _serve(self, connection, address):
        with self._lock:
            fault = None
            if self._connection_rule():
                self.requests.append(_NO_REQUEST)
                fault = self._fault(len(self.requests), _NO_REQUEST)
                self._prepare_for_next()
        with contextlib.suppress(OSError), connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if fault == "refused":
                _reset_on_close(connection)
                return
            tls = self._foreign_tls if fault == "certificate" else self._tls
            upstream = http.client.HTTPSConnection(
                "127.0.0.1", self._plane.port, context=self._upstream_tls
            )
            with tls.wrap_socket(connection, server_side=True) as secure:  # noqa: SIM117
                with contextlib.closing(upstream):
                    _Handler(secure, address, (self, upstream))

    def _connection_rule(self):
        """The rule, if any, by which the next request must fail to connect."""
        rules = (rule for rule in self._rules if rule.effect in _BEFORE_ANY_REQUEST)
        return next((rule for rule in rules if rule.covers(len(self.requests) + 1, None)), None)

    def _prepare_for_next(self):
        """Report whether the next request has to open a new connection."""
        with self._lock:
            rule = self._connection_rule()
            if rule and rule.effect == "refused" and rule.times is None and self._listener:
                self.injected.append((_NO_REQUEST, "refused"))
                self._stop_listening()
            return rule is not None

    def _take(self, stage, number, request):
        """Yield the effects that are due, using each up as it is taken."""
        for rule in list(self._rules):
            with self._lock:
                is_due = rule.stage == stage and rule.covers(number, request)
                if is_due and rule.times:
                    rule.times -= 1
            if is_due:
                yield rule.effect

    def _fault(self, number, request):
        fault = next(self._take("fault", number, request), None)
        if fault:
            self.injected.append((request, fault))
        return fault

    def _call_back(self, stage, number, request):
        for callback in self._take(stage, number, request):
            try:
                callback()
            except Exception as error:
                self._errors.append(error)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _handle(self):
        proxy, upstream = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request.parse(self.command, self.path, body=body or None)
        with proxy._lock:
            proxy.requests.append(request)
            number = len(proxy.requests)
        proxy._call_back("before", number, request)
        fault = proxy._fault(number, request)
        reply = _made_up_reply(fault, proxy.retry_after)
        if fault in (None, "cut-off", "lost-reply"):
            upstream.request(self.command, self.path, request.body, dict(self.headers))
            response = upstream.getresponse()
            kept = ("Content-Type", "Content-Encoding", "Date", "Retry-After")
            headers = {name: response.headers[name] for name in kept if name in response.headers}
            reply = response.status, headers, response.read()
            if response.status != 409:
                proxy._call_back("after", number, request)

        self.close_connection = proxy._prepare_for_next() or isinstance(fault, str)
        if fault == "silence":
            self.rfile.read()  # Until the client gives up.
        elif fault == "lost-reply" or reply is None:
            _reset_on_close(self.connection)
        else:
            self._send(*reply, whole=fault != "cut-off")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle  # noqa: N815

    def _send(self, code, headers, content, whole):
        closing = {"Connection": "close"} if self.close_connection else {}
        self.send_response_only(code)
        for name, value in {**headers, "Content-Length": len(content), **closing}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content if whole else content[: len(content) // 2])

    def log_message(self, *_):
        pass


def _made_up_reply(fault, retry_after):
    as_json = {"Content-Type": "application/json"}
    if fault == "not-json":
        return 200, {"Content-Type": "text/html"}, b"<html>Please sign in</html>"
    if isinstance(fault, tuple):
        return fault[0], as_json, json.dumps(fault[1]).encode()
    if fault in _STATUSES:
        reason, message = _STATUSES[fault]
        status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
        status |= {"reason": reason, "message": message, "code": fault}
        headers = {**as_json, "Retry-After": retry_after} if fault == 429 else as_json
        return fault, headers, json.dumps(status).encode()
    return None


def _reset_on_close(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _server_context(files):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files.certificate, files.key)
    return context
