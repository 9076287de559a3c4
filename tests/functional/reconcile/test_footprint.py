"""A Job is started only where it is needed, and nothing is ever sent in another account's name."""

import pytest

from tests.functional.charm import operating
from tests.functional.charm.operating import ACTIVE
from tests.sandbox.webhooks import Denied, webhook

from .rollback import stranding as s

SIZED = {"memory": "1Gi", "memory-request": "512Mi"}
DEFAULTS = {"default": {"cpu": "1"}, "defaultRequest": {"cpu": "100m"}}


def starts_a_job(app, config):
    (hook,) = app.config(config, settle=False)
    assert hook.changes, hook.log
    return any("/jobs/" in each.path and each.method == "PATCH" for each in hook.writes)


@pytest.mark.parametrize(
    ("before", "change", "surroundings", "is_needed"),
    [
        (SIZED, {"memory": "2Gi"}, None, False),
        (SIZED, {"memory": "600Mi", "memory-request": "256Mi"}, None, True),
        (SIZED, {"memory-request": "600Mi"}, None, True),
        ({"memory": "1Gi"}, {"memory": "2Gi"}, None, True),
        (SIZED, {"cpu": "500m"}, None, True),
        (SIZED, {"memory": "2Gi"}, lambda c: c.add_quota("q", {"pods": "9"}), False),
        (SIZED, {"memory": "2Gi"}, lambda c: c.add_limit_range("r", DEFAULTS), True),
    ],
    ids=[
        *("a limit", "less of both", "a request", "a limit that sets the request"),
        *("a first limit", "a quota of pods", "a request that admission adds"),
    ],
)
def test_a_job_starts_only_if_the_charm_could_stay_down(
    juju, before, change, surroundings, is_needed
):
    app = s.deploy(juju, config=before)
    if surroundings:
        surroundings(juju.cluster)
    assert starts_a_job(app, change) is is_needed


def test_a_quota_on_limits_makes_a_higher_limit_need_a_job(juju):
    juju.cluster.add_limit_range("defaults", {"default": {"memory": "100Mi"}})
    app = s.deploy(juju, config=SIZED)
    assert not starts_a_job(app, {"memory": "2Gi"})
    assert app.settle()
    juju.cluster.add_quota("limits", {"limits.memory": "20Gi"})
    assert starts_a_job(app, {"memory": "3Gi"})


def is_controller(user):
    return user == "sandbox" or user.startswith("system:serviceaccount:kube-system:")


def only_controllers(pod, user):
    if not is_controller(user):
        raise Denied(f"{pod['metadata'].get('name')} does not come from a controller")


def nobody(pod, user):
    raise Denied("the model is frozen")


def no_charms(pod, user):
    if pod["spec"]["containers"][0]["name"] == "charm":
        raise Denied("no charms")


def test_a_policy_that_objects_only_to_the_sender_is_found_out_with_the_guard(juju):
    app = s.deploy(juju)
    with webhook(juju.cluster, only_controllers):
        (hook,) = app.config(s.LARGE)
    assert "could not tell" in hook.log
    assert (app.status(), app.resources(unit=0)["requests"]) == (ACTIVE, {"memory": "3Gi"})
    assert len(s.guard_pods(app)) == 1


@pytest.mark.parametrize(("policy", "words"), [(nobody, "frozen"), (no_charms, "no charms")])
def test_any_other_refusal_stands_and_leaves_no_job(juju, policy, words):
    app = s.deploy(juju)
    before = operating.generation(app), app.uids()
    with webhook(juju.cluster, policy):
        (hook,) = app.config(s.LARGE)
        assert app.fire("start").status == hook.status
    assert (hook.status.name, words in hook.status.message) == ("blocked", True)
    assert (operating.generation(app), app.uids(), s.jobs(app)) == (*before, [])
