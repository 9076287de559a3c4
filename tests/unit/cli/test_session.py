"""Certificates, against a small TLS server on the loopback address; and the choice of a proxy."""

import base64
import contextlib
import json
import os
import ssl
import sys

import pytest

from resource_patch._cli.connect.kubeconfig import Context
from resource_patch._cli.connect.proxy import proxy_for
from resource_patch._cli.connect.session import Session
from resource_patch._cli.failure import Failure
from resource_patch._errors import BadCertificate, Unavailable
from tests.sandbox import certificates
from tests.unit.kube.test_transport import Server, as_in_python_3_13, request_to

__all__ = ["as_in_python_3_13"]

NAME = "api.cluster.invalid"
PROXY = "http://127.0.0.1:0"


@pytest.fixture(autouse=True)
def no_proxy_of_this_machine(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextlib.contextmanager
def serving(files):
    with contextlib.closing(Server(files)) as server:
        url = f"https://127.0.0.1:{server.port}"
        yield server, {"server": url, "certificate-authority": str(files.authority)}


def send(cluster, user):
    session = Session(Context("prod", "default", cluster, user))
    return session.handle_request(request_to(session.server)).status_code


def test_a_client_certificate_from_files_from_the_kubeconfig_or_from_a_plugin(tmp_path):
    client = certificates.issue(tmp_path, "operator")
    files = {"client-certificate": client.certificate, "client-key": client.key}
    status = {
        "clientCertificateData": client.certificate.read_text(),
        "clientKeyData": client.key.read_text(),
    }
    plugin = ["-c", f"print({json.dumps({'status': status})!r})"]
    with serving(certificates.issue(tmp_path, "cluster")) as (server, cluster):
        server._tls.verify_mode = ssl.CERT_REQUIRED
        server._tls.load_verify_locations(client.authority)
        for user in (
            {key: str(file) for key, file in files.items()},
            {f"{key}-data": base64.b64encode(f.read_bytes()).decode() for key, f in files.items()},
            {"exec": {"command": sys.executable, "args": plugin}},
        ):
            assert send(cluster, user) == 200
        with pytest.raises(Unavailable):
            send(cluster, {})
    assert len(server.requests) == 3


def test_a_ca_without_key_usage_is_accepted_and_another_ca_is_not(tmp_path, as_in_python_3_13):
    with serving(certificates.issue(tmp_path, "old", key_usage=False)) as (server, cluster):
        assert send(cluster, {"token": "x"}) == 200
        server.present(certificates.issue(tmp_path, "stranger", key_usage=False))
        with pytest.raises(BadCertificate, match="issuer"):
            send(cluster, {"token": "x"})
    assert len(server.requests) == 1


def test_tls_server_name_is_what_the_certificate_must_have(tmp_path):
    with serving(certificates.issue(tmp_path, "cluster", NAME)) as (server, cluster):
        assert send({**cluster, "tls-server-name": NAME}, {"token": "x"}) == 200
        for wrong in ({}, {"tls-server-name": f"other.{NAME}"}):
            with pytest.raises(BadCertificate, match="mismatch"):
                send({**cluster, **wrong}, {"token": "x"})
    assert len(server.requests) == 1


def test_a_proxy_for_other_programs_is_no_obstacle_and_stays_set(tmp_path, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:0")
    monkeypatch.setenv("no_proxy", "fd00::/8")
    before = dict(os.environ)
    with serving(certificates.issue(tmp_path, "cluster")) as (_, cluster):
        assert send(cluster, {"token": "x"}) == 200
    assert os.environ == before


def test_a_socks_proxy_names_the_package_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    cluster = {"server": "https://127.0.0.1:0", "proxy-url": "socks5://127.0.0.1:0"}
    with pytest.raises(Failure, match="needs the Python package socksio"):
        Session(Context("prod", "default", cluster, {}))


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("192.0.2.7:6443", "", False),
        ("192.0.2.7:6443", "fd00::/8, 192.0.2.0/24", True),
        ("192.0.2.7:6443", "198.51.100.0/24,.7,", False),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7", "192.0.2.7:6443", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]", "[2001:db8::1]:443", True),
        (NAME, "Cluster.invalid", True),
        (NAME, "*.cluster.invalid", True),
        (NAME, f"ster.invalid,.{NAME},", False),
        (NAME, "*", True),
        ("localhost", "", True),
        ("[::1]", "", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(monkeypatch, host, no_proxy, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for({"server": f"https://{host}"}) == ("" if is_direct else PROXY)


def test_a_token_may_end_in_a_newline_but_not_hold_one(tmp_path):
    with serving(certificates.issue(tmp_path, "cluster")) as (server, cluster):
        assert send(cluster, {"token": "secret\n"}) == 200
        for token in ("sec\nret", "secret\u200b"):
            with pytest.raises(Failure, match=r"^the token of context prod has a space") as caught:
                send(cluster, {"token": token})
            assert "ret" not in str(caught.value)
    assert len(server.requests) == 1
