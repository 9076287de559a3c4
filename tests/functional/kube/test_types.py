"""The keys of our TypedDicts are held against the API server's own schemas."""

from tests.sandbox import binaries
from tests.unit.kube.test_types import typed_dicts

# Keys that the server's schemas lack, or that one of our types joins from several schemas.
ELSEWHERE = {
    "PodStatus": {"allocatedResources", "resources"},  # From Kubernetes 1.35 on.
    "RequestBody": {"adminAccess"},
}


def test_each_type_matches_a_schema(cluster_of):
    cluster = cluster_of(binaries.DEFAULT_KUBERNETES)
    definitions = cluster.request("GET", "/openapi/v2")["definitions"].values()
    schemas = [definition.get("properties", {}).keys() for definition in definitions]
    ours = [(name, keys) for path, name, keys in typed_dicts() if path.name == "types.py"]
    unknown = {
        name: min((keys - ELSEWHERE.get(name, set()) - schema for schema in schemas), key=len)
        for name, keys in ours
    }
    assert len(ours) > 30
    assert {name: keys for name, keys in unknown.items() if keys} == {}
