"""A mutating admission webhook on the loopback address, which a test writes as a function."""

import base64
import contextlib
import http.server
import json
import ssl
import threading

from .client import ApiError
from .waiting import wait_for

_PROBE = "is-the-webhook-in-force"


class Denied(Exception):
    """Raise it in a webhook's function to refuse the object."""


@contextlib.contextmanager
def webhook(cluster, admit, *, resource="pods"):
    """Within the block, `admit(obj, username)` may edit the spec of each object in the namespace.

    It sees `pods` as they are created, or `statefulsets` as they change. The block gets a function
    that stops the server and leaves its configuration in force.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            review["response"] = {"uid": request["uid"], **_answer(admit, request)}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

        def log_message(self, *_):
            pass

    def stop():
        server.shutdown()
        server.server_close()

    tls = cluster.plane.tls
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.certificate, tls.key)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    anywhere = {"apiGroups": ["*"], "apiVersions": ["v1"]}
    operation = "CREATE" if resource == "pods" else "UPDATE"
    entry = {
        "name": f"{resource}.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "rules": [
            {**anywhere, "resources": [resource], "operations": [operation]},
            {**anywhere, "resources": ["podtemplates"], "operations": ["CREATE"]},
        ],
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}/",
            "caBundle": base64.b64encode(tls.authority.read_bytes()).decode(),
        },
    }
    kind = "MutatingWebhookConfiguration"
    try:
        cluster.create({"kind": kind, "metadata": {"name": resource}, "webhooks": [entry]})
        wait_for(lambda: _is_in_force(cluster), "the webhook")
        yield stop
        cluster.delete(kind, resource)
        wait_for(lambda: not _is_in_force(cluster), "the webhook to go")
    finally:
        stop()


def _answer(admit, request):
    obj = request["object"]
    try:
        if request.get("name") == _PROBE:
            raise Denied(_PROBE)
        admit(obj, request["userInfo"]["username"])
    except Denied as denial:
        return {"allowed": False, "status": {"code": 403, "message": str(denial)}}
    patch = json.dumps([{"op": "replace", "path": "/spec", "value": obj["spec"]}]).encode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}


def _is_in_force(cluster):
    template = {"spec": {"containers": [{"name": "main", "image": "registry.invalid/probe:1"}]}}
    probe = {"kind": "PodTemplate", "metadata": {"name": _PROBE}, "template": template}
    try:
        cluster.create(probe, dryRun="All")
    except ApiError as error:
        return "webhook" in error.message
    return False
