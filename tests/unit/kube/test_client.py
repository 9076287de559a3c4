"""Requests and listings through lightkube."""

import gc
import json
import tracemalloc

import lightkube.codecs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightkube.generic_resource import get_generic_resource
from lightkube.resources import core_v1

from resource_patch import _errors as errors
from resource_patch._kube import kinds
from resource_patch._kube.kinds import POD

from .scripted import OK, Response, page, reply, serving, status


def test_a_listing_goes_on_after_a_fault_and_after_an_expired_token():
    expired = status(410, metadata={"continue": "fresh"})
    with serving(page([1], "old"), status(503), expired, page([2])) as (api, server):
        assert [item["number"] for item in api.items(POD, not_older_than="0")] == [1, 2]
    assert server.requests[0].url.params["resourceVersion"] == "0"
    assert dict(server.requests[-1].url.params) == {"limit": "500", "continue": "fresh"}


@pytest.mark.parametrize("answer", [status(410), status(410, metadata={"continue": "old"}), OK])
def test_a_listing_is_never_quietly_cut_short(answer):
    with serving(page([1], "old"), answer) as (api, _), pytest.raises(errors.Unavailable):
        list(api.items(POD))


@pytest.mark.parametrize(
    ("name", "segment"),
    [("a/b", "a%2Fb"), ("..", "%2E%2E"), ("a?b#c", "a%3Fb%23c"), ("*", "%2A"), ("a.b", "a.b")],
)
def test_a_name_stays_one_segment_of_a_path(name, segment):
    with serving(OK) as (api, server):
        api.get(POD, name, name)
    assert (
        server.requests[0].url.raw_path.decode() == f"/api/v1/namespaces/{segment}/pods/{segment}"
    )


@given(st.text())
def test_text_survives_encoding(text):
    with serving(OK) as (api, server):
        api.apply(POD, "x", {"text": text}, "model")
    assert json.loads(server.requests[0].content) == {"text": text}


def test_text_that_is_not_unicode_is_a_refusal():
    with serving(status(400)) as (api, _), pytest.raises(errors.Rejected):
        api.apply(POD, "x", {"text": "\udc80"}, "model")


def test_unknown_fields_are_kept_in_both_directions():
    item = {"metadata": {"name": "x", "new": 1}, "spec": {"new": {"a": None}}}
    pod = {"apiVersion": "v1", "kind": "Pod", **item}
    with serving(reply(200, pod)) as (api, server):
        results = [
            api.get(POD, "x", "model"),
            api.dry_run_create(POD, pod, "model"),
            api.apply(POD, "x", pod, "model"),
            api.patch(POD, "x", pod, "model"),
        ]
    assert [(type(each), each) for each in results] == [(dict, pod)] * 4
    assert [json.loads(each.content) for each in server.requests[1:]] == [pod] * 3
    with serving(reply(200, {"kind": "PodList", "items": [item]})) as (api, _):
        assert list(api.items(POD)) == [item]


def test_lightkubes_registry_is_left_alone():
    with serving(OK) as (api, _):
        api.get(POD, "x", "model")
        api.get(kinds.NODE_POOL, "x")
    pod = lightkube.codecs.from_dict({"apiVersion": "v1", "kind": "Pod"})
    assert isinstance(pod, core_v1.Pod)
    assert not any(get_generic_resource("karpenter.sh/v1", kind) for kind in ("", "NodePool"))


def test_writes_carry_what_lightkube_has_no_argument_for():
    with serving(OK) as (api, server):
        api.patch(kinds.POD_RESIZE, "x", [], "model", patch_type="json", dry_run=True)
        api.delete(kinds.JOB, "x", "model", {"uid": "1"})
    patch, delete = server.requests
    assert patch.url.path == "/api/v1/namespaces/model/pods/x/resize"
    assert patch.headers["Content-Type"] == "application/json-patch+json"
    assert (patch.url.params["fieldValidation"], patch.url.params["dryRun"]) == ("Strict", "All")
    assert json.loads(delete.content) == {
        "preconditions": {"uid": "1"},
        "propagationPolicy": "Background",
    }


@pytest.mark.parametrize(
    ("answer", "names_object"),
    [
        (status(404, 'pods "x" not found'), True),
        (status(404, errors.NO_SUCH_API, details={}), False),
        (Response(404, b"404 page not found\n"), False),
        (Response(404, b"no route"), False),
    ],
)
def test_a_missing_object_is_told_from_a_missing_api(answer, names_object):
    with serving(answer) as (api, _), pytest.raises(errors.NotFound) as caught:
        api.get(POD, "x")
    assert caught.value.names_object is names_object


def test_a_listing_keeps_no_old_page_while_the_collector_is_paused():
    large = page(["x" * 10**6], "more")
    with serving(*[large._replace(body=bytearray(large.body))] * 50, page([])) as (api, _):
        gc.disable()
        tracemalloc.start()
        try:
            assert sum(1 for _ in api.items(POD)) == 50
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()
    assert peak < 10**7


def test_null_is_an_empty_listing_and_a_large_page_from_a_gateway_is_asked_for_again():
    empty = reply(200, {"kind": "List", "items": None})
    with serving(Response(200, b"<html>" * 20_000), empty) as (api, _):
        assert list(api.items(POD)) == []


@pytest.mark.parametrize(
    ("answer", "is_served"),
    [
        (reply(200, {"kind": "APIResourceList", "resources": [{"name": "nodepools"}]}), True),
        (reply(200, {"kind": "APIResourceList", "resources": [{"name": "nodeclaims"}]}), False),
        (reply(200, {"kind": "APIResourceList", "resources": None}), False),
        (Response(404, b"404 page not found\n"), False),
    ],
)
def test_a_groups_resources_say_whether_a_kind_is_served(answer, is_served):
    with serving(answer) as (api, server):
        assert api.serves(kinds.NODE_POOL) is is_served
    assert {request.url.raw_path for request in server.requests} == {b"/apis/karpenter.sh/v1"}


def test_a_gateways_404_does_not_say_that_a_kind_is_not_served():
    with serving(Response(404, b"no route")) as (api, _), pytest.raises(errors.Unavailable):
        api.serves(kinds.NODE_POOL)
