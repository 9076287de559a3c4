"""The guard's program, as a Job carries it."""

import ast
import collections
import contextlib
import http.server
import ssl
import sys
import threading

import pytest

from resource_patch._kube.objects import FIELD_MANAGER
from resource_patch._reconcile.rollback import guard, job, record, undo
from resource_patch._statefulset import annotation
from tests.sandbox import certificates


def test_it_needs_only_the_standard_library_of_python_3_10():
    module = ast.parse(job.program(), feature_version=(3, 10))
    imported = {a.name for node in module.body if isinstance(node, ast.Import) for a in node.names}
    imported |= {node.module for node in module.body if isinstance(node, ast.ImportFrom)}
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names
    assert len(job.program().encode()) < 128 * 1024  # Linux's limit for one argument.


def test_its_modules_define_no_name_twice():
    names = collections.Counter(
        node.targets[0].id if isinstance(node, ast.Assign) else node.name
        for node in ast.parse(job.program()).body
        if isinstance(node, ast.Assign | ast.FunctionDef | ast.ClassDef)
    )
    assert {name for name, count in names.items() if count > 1} == {"logger"}


def test_its_own_copies_of_stored_names_agree_with_the_library_s():
    copies = undo.MANAGER, undo.STATE_ANNOTATION, record.CHANGES_ANNOTATION
    assert copies == (FIELD_MANAGER, annotation.ANNOTATION, annotation.CHANGES)


class Hello(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(b'{"kind": "Hello"}')


@contextlib.contextmanager
def serving(files):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files.certificate, files.key)
    with http.server.HTTPServer(("127.0.0.1", 0), Hello) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("fault", [None, "another authority", "another host"])
def test_it_accepts_a_ca_without_key_usage_and_verifies_the_rest(tmp_path, monkeypatch, fault):
    def as_in_python_3_13(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    create = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    host = "elsewhere.invalid" if fault == "another host" else None
    files = certificates.issue(tmp_path, "server", host, key_usage=False)
    trusted = certificates.issue(tmp_path, "other") if fault == "another authority" else files
    (tmp_path / "ca.crt").write_bytes(trusted.authority.read_bytes())
    (tmp_path / "token").write_text("token\n")
    with serving(files) as port:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))
        with pytest.raises(ssl.SSLCertVerificationError) if fault else contextlib.nullcontext():
            assert guard.Connection(str(tmp_path)).get("/") == {"kind": "Hello"}
