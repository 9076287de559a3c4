"""Admission webhooks, served on the loopback address."""

import base64
import http.server
import json
import ssl
import threading

import pytest

from resource_patch._preflight.verdict import Answer
from tests.sandbox import ApiError, wait_for

from .asking import advised, ask

SIDECAR = {"name": "mesh", "image": "registry.invalid/mesh:1"}
SIDECAR["resources"] = {"requests": {"memory": "1Gi"}}


class Injector(http.server.BaseHTTPRequestHandler):
    """Adds a container to every pod, and turns down those that are labelled unwelcome."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        if "unwelcome" in request["object"]["metadata"].get("labels", {}):
            response = {"allowed": False, "status": {"code": 403, "message": "not here"}}
        else:
            patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": SIDECAR}])
            response = {"allowed": True, "patchType": "JSONPatch"}
            response["patch"] = base64.b64encode(patch.encode()).decode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        review["response"] = {"uid": request["uid"], **response}
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def app(cluster, juju):
    tls = cluster.plane.tls
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.certificate, tls.key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Injector) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        webhook = {
            "name": "mesh.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "rules": [{**rule, "operations": ["CREATE"]}],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}/",
                "caBundle": base64.b64encode(tls.authority.read_bytes()).decode(),
            },
        }
        kind = "MutatingWebhookConfiguration"
        cluster.create({"kind": kind, "metadata": {"name": "mesh"}, "webhooks": [webhook]})
        wait_for(lambda: is_in_force(cluster))
        cluster.add_node(memory="8Gi")
        yield juju.deploy()
        cluster.delete(kind, "mesh")
        wait_for(lambda: not is_in_force(cluster))
        server.shutdown()


def is_in_force(cluster):
    metadata = {"name": "probe", "labels": {"unwelcome": "yes"}}
    pod = {"kind": "Pod", "metadata": metadata, "spec": {"containers": [SIDECAR]}}
    try:
        cluster.create(pod, dryRun="All")
    except ApiError as error:
        return "not here" in error.message
    return False


def test_an_injected_container_counts_even_when_a_full_quota_hides_it(cluster, app):
    assert advised(ask(app, {"memory": "7Gi"})) == "6.93Gi"
    cluster.add_quota("one", {"pods": "1"})
    assert advised(ask(app, {"memory": "7Gi"})) == "6.93Gi"


def test_a_webhooks_403_is_a_refusal(app):
    verdict = ask(app, labels={"unwelcome": "yes"})
    assert verdict.answer is Answer.DOES_NOT_FIT
    assert '"mesh.example.com" denied the request: not here' in verdict.message
