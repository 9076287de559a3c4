"""Retries, time limits and errors, with a scripted server and a clock that tests move."""

import contextlib
import gc
import json
import tracemalloc
import typing

import lightkube.codecs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightkube.generic_resource import get_generic_resource
from lightkube.resources import core_v1

from resource_patch import _errors as errors
from resource_patch import _wait
from resource_patch._kube import client, kinds
from resource_patch._kube.kinds import POD
from resource_patch._kube.transport import httpx
from resource_patch._reconcile.outcome import after_error

SILENCE = object()
RBAC = 'nodes is forbidden: User "demo" cannot list resource "nodes" in API group ""'


class Response(typing.NamedTuple):
    code: int
    body: bytes
    retry_after: str = ""


def reply(code, body, retry_after=""):
    return Response(code, json.dumps(body).encode(), retry_after)


def status(code, message="no", **fields):
    return reply(code, {"kind": "Status", "message": message, **fields})


def page(numbers, token=""):
    items = [{"number": number} for number in numbers]
    return reply(200, {"kind": "List", "metadata": {"continue": token}, "items": items})


A_POD = {"apiVersion": "v1", "kind": "Pod"}
OK = reply(200, A_POD)


class Server:
    """Gives the answers in turn and the last for ever; a function answers for itself."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.requests = []
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def send(self, request):
        self.requests.append(request)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if callable(answer):
            answer = answer(self, request)
        if answer is SILENCE:
            self.now += request.extensions["timeout"]["read"]
            raise errors.Unavailable("no answer in time")
        if isinstance(answer, Exception):
            raise answer
        headers = {"Retry-After": answer.retry_after}
        return httpx.Response(answer.code, headers=headers, content=bytes(answer.body))


@contextlib.contextmanager
def serving(*answers):
    server = Server(*answers)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "time", server)
        patch.setattr(_wait, "time", server)
        transport = httpx.MockTransport(server.send)
        yield client.Api(transport, "https://cluster.invalid", "model"), server


PASSING = [
    errors.Unavailable("connection refused"),
    SILENCE,
    Response(200, b"<html>"),
    Response(200, b"[" * 100_000),
    Response(200, b"\xff\xfe\xfd"),
    Response(502, b"<html>"),
    reply(200, []),
    status(200),
    status(403, 'pods "demo-" is forbidden: not yet ready to handle request'),
    *(status(code) for code in (401, 408, 429, 500, 503, 504)),
]


@pytest.mark.parametrize("fault", PASSING, ids=range(len(PASSING)))
def test_a_passing_fault_is_retried_and_a_lasting_one_is_waiting(fault):
    with serving(fault, OK) as (api, _):
        assert api.get(POD, "x") == A_POD
    with serving(fault) as (api, _), pytest.raises(errors.Unavailable) as caught:
        api.dry_run_create(POD, {})
    assert after_error(caught.value, "demo").state == "waiting"


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (status(400), errors.Rejected),
        (status(422), errors.Rejected),
        (status(403, 'pods "p" is forbidden: exceeded quota: q'), errors.Rejected),
        (status(500, 'admission webhook "w" denied the request'), errors.Rejected),
        (status(500, "failed to create typed patch object"), errors.Rejected),
        (status(409), errors.Conflict),
        (errors.BadCertificate("expired"), errors.BadCertificate),
        (errors.NoCredentials("no token"), errors.NoCredentials),
        *((status(code), errors.Unavailable) for code in (302, 405, 406, 415, 501)),
    ],
)
def test_a_lasting_error_is_not_retried(answer, error):
    with serving(answer, OK) as (api, server), pytest.raises(error):
        api.apply(POD, "x", {}, "model")
    assert (len(server.requests), server.now) == (1, 0)


def test_a_read_is_never_taken_for_a_refused_change():
    with serving(Response(400, b"Bad Request")) as (api, _), pytest.raises(errors.Unavailable):
        api.get(POD, "x")


@pytest.mark.parametrize("details", [None, "text", [], {"causes": "text"}])
def test_a_gateways_own_json_is_not_read_as_a_status(details):
    with serving(reply(422, {"message": "no", "details": details})) as (api, _):  # noqa: SIM117
        with pytest.raises(errors.Rejected) as caught:
            api.apply(POD, "x", {}, "model")
    assert after_error(caught.value, "demo").message == "Kubernetes refuses the change: no"


def test_a_silent_server_costs_at_most_25_seconds_however_often_it_is_asked():
    with serving(SILENCE) as (api, server):
        for _ in range(50):
            with pytest.raises(errors.Unavailable, match="no answer in time"):
                api.get(POD, "x")
    assert 10 < server.now <= 25


def test_a_write_outwaits_a_silent_webhook_and_a_silent_one_is_tried_twice():
    with serving(SILENCE, OK) as (api, server):
        assert api.apply(POD, "x", {}, "model") == A_POD
        assert server.now > 30
    with serving(SILENCE) as (api, server):
        for _ in range(50):
            with pytest.raises(errors.Unavailable, match="no answer in time"):
                api.apply(POD, "x", {}, "model")
    assert (len(server.requests), server.now <= 75) == (2, True)


def test_a_webhook_that_times_out_is_still_named_when_our_time_for_faults_is_spent():
    def after_ten_seconds(server, _):
        server.now += 10
        failure = 'failed to call webhook: Post "https://a/?timeout=10s": context deadline exceeded'
        return status(500, f'Internal error occurred: failed calling webhook "a.b": {failure}')

    with serving(after_ten_seconds) as (api, _), pytest.raises(errors.WebhookDown) as caught:
        api.dry_run_create(POD, {})
    assert after_error(caught.value, "demo").message == (
        "admission webhook a.b is down: context deadline exceeded; repair or remove it"
    )


@given(
    st.lists(
        st.sampled_from([*PASSING, OK, status(403, RBAC), status(404)])
        | st.builds(reply, st.just(429), st.just({}), st.integers(0, 10**9).map(str)),
        min_size=1,
        max_size=60,
    )
)
def test_no_mixture_of_faults_costs_more_than_25_seconds(answers):
    with serving(*answers) as (api, server):
        for _ in range(30):
            with contextlib.suppress(errors.ClusterError):
                api.get(POD, "x")
        with contextlib.suppress(errors.ClusterError):
            api.apply(POD, "x", {}, "model")
    assert server.now <= 25


@pytest.mark.parametrize(("header", "pause"), [("7", 7), ("-7", 0.1), ("soon", 0.1), ("", 0.1)])
def test_retry_after_is_obeyed(header, pause):
    with serving(reply(429, {}, header), OK) as (api, server):
        api.get(POD, "x")
    assert server.now == pause


def test_a_retry_after_beyond_our_patience_ends_the_attempts_at_once():
    with serving(reply(429, {}, "3600"), OK) as (api, server):
        for _ in range(2):
            with pytest.raises(errors.Unavailable, match="429"):
                api.get(POD, "x")
    assert (len(server.requests), server.now) == (1, 0)


def test_a_time_limit_cuts_a_silent_request_short():
    with serving(SILENCE, OK) as (api, server):
        with pytest.raises(errors.OutOfTime), api.time_limit(2):
            api.get(POD, "x")
        assert server.now == 2
        assert api.get(POD, "x")


def denying(**until):
    """Deny each of these paths until that time."""

    def answer(server, request):
        return (
            status(403, RBAC) if server.now < until.get(request.url.path.split("/")[-1], 0) else OK
        )

    return answer


def test_a_denial_is_believed_only_after_a_few_seconds():
    with serving(denying(nodes=3)) as (api, _):
        assert api.get(POD, "nodes")
    with serving(denying(nodes=1000)) as (api, server), pytest.raises(errors.Forbidden):
        api.get(POD, "nodes")
    assert 3 <= server.now <= 5


def test_many_lasting_denials_share_their_wait():
    paths = dict.fromkeys("abcdefgh", 1000)
    with serving(denying(**paths)) as (api, server):
        for path in paths:
            with pytest.raises(errors.Forbidden):
                api.get(POD, path)
        assert api.apply(kinds.STATEFULSET, "x", {}, "model")
    assert server.now < 10


def test_a_passing_denial_after_a_lasting_one_lets_no_write_through():
    with serving(denying(quotas=1000, nodes=6)) as (api, server):
        for path in ("quotas", "nodes"):
            with pytest.raises(errors.Forbidden):
                api.get(POD, path)
        for _ in range(2):
            with pytest.raises(errors.Unavailable, match="permissions changed"):
                api.apply(kinds.STATEFULSET, "x", {}, "model")
    assert {request.method for request in server.requests} == {"GET"}


def test_an_object_is_absent_only_if_the_api_server_says_so_twice():
    absent = status(404, 'nodes "n" not found', details={"name": "n"})
    with serving(absent) as (api, _):
        assert api.find(POD, "x") is None
    with serving(absent, OK) as (api, _):
        assert api.find(POD, "x")
    with serving(Response(404, b"no route")) as (api, _), pytest.raises(errors.Unavailable):
        api.find(POD, "x")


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


def test_a_denial_midway_through_a_listing_is_never_believed_at_once():
    with serving(page([1], "more"), status(403, RBAC), page([2])) as (api, _):
        assert [item["number"] for item in api.items(POD, patient=False)] == [1, 2]
