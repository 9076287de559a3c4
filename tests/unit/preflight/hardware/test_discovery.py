"""Which requests the rules make, and what they take a 404 to mean."""

import json

import pytest

from resource_patch._errors import Unavailable
from resource_patch._kube.client import Api
from resource_patch._kube.transport import Response
from resource_patch._preflight.kubelet import numa
from resource_patch._preflight.scheduler.model import Node
from resource_patch._preflight.scheduler.plugin import Inputs
from resource_patch._preflight.scheduler.plugins import dra, node_resources

from .devices import BY_NAME
from .manifests import topology
from .rollouts import NAMESPACE, answer, ask_last, pod

ZONES, DEVICES = "topology.node.k8s.io", "resource.k8s.io"
GPU = "nvidia.com/gpu"


class Server:
    """Serves collections by group and version; one that is None is lost behind a gateway."""

    namespace = NAMESPACE

    def __init__(self, apis):
        self.paths = []
        self.pod = pod("demo-0", {GPU: 1}, resourceClaims=BY_NAME)
        self._inputs = Inputs(Api(self), [self.pod], [], [], None, None, {})
        groups = {}
        self._replies = {}
        for api, collections in apis.items():
            group, version = api.split("/")
            groups.setdefault(group, []).append({"version": version})
            self._replies[f"/apis/{api}"] = {"resources": [{"name": x} for x in collections]}
            for plural, items in collections.items():
                if items is not None:
                    self._replies[f"/apis/{api}/{plural}"] = {"items": items}
        self._replies["/apis"] = {"groups": [{"name": k, "versions": v} for k, v in groups.items()]}

    def send(self, request, _timeout):
        self.paths.append(request.path)
        if request.path not in self._replies:
            return Response(404, b"no route")
        return Response(200, json.dumps({"kind": "List", **self._replies[request.path]}).encode())

    def load(self, rule):
        return rule.load(self._inputs)


def device_api(**more):
    empty = dict.fromkeys(("deviceclasses", "resourceslices", "resourceclaims"), ())
    return {f"{DEVICES}/v1": {**empty, **more}}


@pytest.mark.parametrize(
    ("rule", "apis"),
    [
        (numa, {f"{ZONES}/v1alpha2": {"noderesourcetopologies": None}}),
        (dra, {**device_api(), f"{DEVICES}/v1alpha3": {"devicetaintrules": None}}),
    ],
)
def test_a_gateways_404_switches_nothing_off(rule, apis):
    with pytest.raises(Unavailable):
        Server(apis).load(rule)


def test_a_version_that_only_another_crd_serves_is_passed_over():
    other = {f"{ZONES}/v1beta1": {"others": []}}
    ours = {f"{ZONES}/v1alpha2": {"noderesourcetopologies": [topology("n", {GPU: (1, 2)})]}}
    assert Server(other).load(numa) is None
    assert Server(other | ours).load(numa) is not None


@pytest.mark.parametrize(
    ("offered", "expected"), [({}, "doubt"), ({GPU: 0}, "doubt"), ({GPU: 1}, "fits")]
)
def test_a_device_class_may_serve_an_extended_resource_and_is_read_once(offered, expected):
    backing = {"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": GPU}}
    server = Server(device_api(deviceclasses=[backing]))
    server._replies[f"/api/v1/namespaces/{NAMESPACE}/resourcequotas"] = {"items": []}
    server.load(dra)
    server.load(numa)
    node = Node("n", {}, {"pods": 1, **offered})
    assert (
        answer(ask_last(server.load(node_resources).filter_node, [(server.pod, node)])) == expected
    )
    assert len(server.paths) == len(set(server.paths))


@pytest.mark.parametrize("rules", [{}, {"devicetaintrules": []}])
def test_taint_rules_are_listed_only_where_they_are_served(rules):
    server = Server({**device_api(**rules), f"{DEVICES}/v1beta2": {}})
    server.load(dra)
    asked = [path for path in server.paths if path.endswith("devicetaintrules")]
    assert asked == [f"/apis/{DEVICES}/v1/{plural}" for plural in rules]
