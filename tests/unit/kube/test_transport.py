"""The in-cluster connection, against a small TLS server on the loopback address."""

import base64
import contextlib
import json
import logging
import socket
import ssl
import threading
import traceback

import pytest
from lightkube.config import kubeconfig

from resource_patch import _errors as errors
from resource_patch._kube import client, connection, kinds
from resource_patch._kube import transport as _transport
from resource_patch._kube.transport import httpx
from tests.sandbox import certificates

TOKEN = "a-secret.token"


def request_to(server, timeout=60):
    return httpx.Request("GET", server, extensions={"timeout": httpx.Timeout(timeout).as_dict()})


def answer(body=b"{}", code=200, headers=""):
    head = f"HTTP/1.1 {code} X\r\nContent-Length: {len(body)}\r\nConnection: close\r\n{headers}\r\n"
    return head.encode() + body


class Server:
    """`respond(connection, request)` deals with each request."""

    def __init__(self, files):
        self.requests = []
        self.respond = lambda connection, request: connection.sendall(answer())
        self.closing = threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.present(files)
        threading.Thread(target=self._serve, daemon=True).start()

    def present(self, files):
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(files.certificate, files.key)

    def always(self, reply):
        self.respond = lambda connection, request: connection.sendall(reply)

    def close(self):
        self.closing.set()
        with contextlib.suppress(OSError), self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)

    def _serve(self):
        while not self.closing.is_set():
            with contextlib.suppress(OSError):
                connection, _ = self.listener.accept()
                with self._tls.wrap_socket(connection, server_side=True) as secure:
                    self.requests.append(secure.recv(65536))
                    self.respond(secure, self.requests[-1])


@pytest.fixture
def account(tmp_path, monkeypatch):
    folder = tmp_path / "serviceaccount"
    folder.mkdir()
    (folder / "token").write_text(TOKEN)
    (folder / "namespace").write_text("controller-lab")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", str(folder))
    return folder


@pytest.fixture(autouse=True)
def server(tmp_path, account, monkeypatch):
    files = certificates.issue(tmp_path, "cluster")
    (account / "ca.crt").write_bytes(files.authority.read_bytes())
    with contextlib.closing(Server(files)) as server:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
        yield server


def send(timeout=60):
    transport = _transport.ServiceAccount()
    return transport.handle_request(request_to(transport.server, timeout))


@pytest.mark.parametrize("ending", ["", "\n"])
def test_it_connects_as_the_service_account(server, account, ending):
    (account / "token").write_text(TOKEN + ending)
    (account / "namespace").write_text("controller-lab" + ending)
    server.always(answer(b"busy", 429, "Retry-After: 3\r\n"))
    reply = send()
    assert (reply.status_code, reply.content, reply.headers["Retry-After"]) == (429, b"busy", "3")
    assert f"Authorization: Bearer {TOKEN}\r\n".encode() in server.requests[0]
    assert client.in_cluster().namespace == "controller-lab"


def test_the_models_proxy_is_not_used(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("HTTPS_PROXY", "https_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert send().status_code == 200
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_a_redirect_is_not_followed(server):
    server.always(answer(b"", 302, "Location: /elsewhere\r\n"))
    assert send().status_code == 302
    assert len(server.requests) == 1


def test_a_refused_connection_says_so(server):
    server.close()
    with pytest.raises(errors.Unavailable, match="connection refused"):
        send()


@pytest.mark.parametrize("reply", [b"", b"SSH-2.0\r\n\r\n", answer(b'{"kind": "Pod"}')[:-5]])
def test_a_broken_reply_is_a_passing_fault(server, reply):
    server.always(reply)
    with pytest.raises(errors.Unavailable):
        send()


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (b"", b""),
        (b"HTTP/1.1 200 OK\r\nX: ", b"x"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n", b"x"),
    ],
    ids=["silence", "trickling headers", "trickling body"],
)
def test_the_timeout_bounds_the_whole_exchange(server, start, drip):
    gave_up = threading.Event()

    def stall(connection, request):
        connection.sendall(start)
        for _ in range(1500):
            if server.closing.wait(0.02):
                return
            connection.sendall(drip)
        gave_up.set()

    server.respond = stall
    with pytest.raises(errors.Unavailable, match="no answer in time"):
        send(timeout=0.3)
    assert not gave_up.is_set()


def test_the_timeout_bounds_a_name_lookup(server, monkeypatch):
    def look_up(*args, **options):
        server.closing.wait(30)
        raise socket.gaierror(socket.EAI_AGAIN, "the resolver gave up first")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with pytest.raises(errors.Unavailable, match="no answer in time"):
        send(timeout=0.1)


def test_a_strangers_certificate_gets_no_request(server, tmp_path):
    server.present(certificates.issue(tmp_path, "stranger"))
    with pytest.raises(errors.BadCertificate, match="unable to get local issuer certificate"):
        send()
    assert server.requests == []


@pytest.fixture
def as_in_python_3_13(monkeypatch):
    create = ssl.create_default_context

    def strictly(*args, **options):
        context = create(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strictly)


def test_a_ca_without_key_usage_is_accepted_for_its_own_servers_only(
    server, account, tmp_path, as_in_python_3_13
):
    files = certificates.issue(tmp_path, "old", key_usage=False)
    (account / "ca.crt").write_bytes(files.authority.read_bytes())
    server.present(files)
    with socket.create_connection(("127.0.0.1", server.port)) as plain:
        strict = ssl.create_default_context(cafile=files.authority)
        with pytest.raises(ssl.SSLCertVerificationError, match="key usage"):
            strict.wrap_socket(plain, server_hostname="127.0.0.1")
    assert send().status_code == 200

    server.present(certificates.issue(tmp_path, "stranger", key_usage=False))
    with pytest.raises(errors.BadCertificate, match="unable to get local issuer certificate"):
        send()
    files = certificates.issue(tmp_path, "named", "other.invalid", key_usage=False)
    (account / "ca.crt").write_bytes(files.authority.read_bytes())
    server.present(files)
    with pytest.raises(errors.BadCertificate, match="mismatch"):
        send()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("file", "content", "error", "cause"),
    [
        ("token", None, errors.NoCredentials, "^token: no such file"),
        ("token", b"", errors.NoCredentials, "token is empty or damaged"),
        ("token", TOKEN.encode() + b"\nmore", errors.NoCredentials, "token is empty or damaged"),
        ("token", TOKEN.encode() + b"\xff", errors.NoCredentials, "not text"),
        ("namespace", None, errors.NoCredentials, "^namespace: no such file"),
        ("namespace", b"", errors.NoCredentials, "namespace is empty"),
        ("ca.crt", None, errors.NoCredentials, "certificate file"),
        ("ca.crt", b"", errors.BadCertificate, "unreadable"),
        ("ca.crt", b"nonsense", errors.BadCertificate, "unreadable"),
    ],
)
def test_a_damaged_service_account_is_named(server, account, file, content, error, cause):
    (account / file).unlink()
    if content is not None:
        (account / file).write_bytes(content)
    with pytest.raises(error, match=cause) as caught:
        send()
    assert TOKEN not in "".join(traceback.format_exception(caught.value))
    assert server.requests == []


@pytest.mark.parametrize("port", ["", "tcp://127.0.0.1:443", "https"])
def test_a_missing_or_damaged_address_is_named(monkeypatch, port):
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", port)
    with pytest.raises(errors.NoCredentials, match="KUBERNETES_SERVICE_"):
        send()


def test_a_reply_that_quotes_the_token_does_not_pass_it_on(server, caplog):
    caplog.set_level(logging.DEBUG)
    server.respond = lambda connection, request: connection.sendall(
        answer(request, 400, f"X-Refused: {TOKEN}\r\n")
    )
    body = send().text
    assert "Bearer [token]" in body
    caplog.clear()
    with pytest.raises(errors.Unavailable) as caught:
        client.in_cluster().get(kinds.NODE, "n")
    assert TOKEN not in body + caplog.text + "".join(traceback.format_exception(caught.value))


def test_our_requests_log_nothing_and_the_charms_own_still_do(server, caplog):
    caplog.set_level(logging.DEBUG)
    server.always(answer(b'{"kind": "List", "items": [{}]}'))
    for _ in client.in_cluster().items(kinds.NODE):
        assert caplog.records == []
        own = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200)))
        own.get("https://cluster.invalid")
    assert len(caplog.records) == 1


def test_a_token_that_is_rotated_during_a_hook_is_read_again(server, account):
    api = client.in_cluster()
    (account / "token").write_text("rotated")
    server.respond = lambda connection, request: connection.sendall(
        answer(b'{"kind": "Node"}', 200 if b"Bearer rotated" in request else 401)
    )
    assert api.get(kinds.NODE, "n")["kind"] == "Node"
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("claims", "uid"),
    [({"kubernetes.io": {"pod": {"uid": "1-2"}}}, "1-2"), ({"sub": "legacy"}, None), ([], None)],
)
def test_a_bound_token_names_its_pod(account, claims, uid):
    assert connection.pod_uid() is None
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).rstrip(b"=")
    (account / "token").write_bytes(b"header." + payload + b".signature")
    assert connection.pod_uid() == uid


def test_a_connection_is_used_again_until_the_server_closes_it(server):
    lasting, closed = answer().replace(b"Connection: close\r\n", b""), threading.Event()

    def twice(connection, request):
        connection.sendall(lasting)
        connection.recv(65536)
        connection.sendall(lasting)
        connection.close()
        closed.set()

    server.respond = twice
    transport = _transport.ServiceAccount()
    request = request_to(transport.server)
    assert [transport.handle_request(request).status_code for _ in range(2)] == [200, 200]
    assert closed.wait(60) and len(server.requests) == 1
    assert transport.handle_request(request).status_code == 200
