"""Retries, time limits and errors."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from resource_patch import _errors as errors
from resource_patch._kube import kinds
from resource_patch._kube.kinds import POD
from resource_patch._reconcile.outcome import after_error

from .scripted import A_POD, OK, RBAC, SILENCE, Response, page, reply, serving, status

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


def test_a_denial_midway_through_a_listing_is_never_believed_at_once():
    with serving(page([1], "more"), status(403, RBAC), page([2])) as (api, _):
        assert [item["number"] for item in api.items(POD, patient=False)] == [1, 2]
