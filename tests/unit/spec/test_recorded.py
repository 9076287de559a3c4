"""What a charm records is enough to build the same again."""

import json
import types

import pytest

from resource_patch import OverridePolicy, Quantity
from resource_patch._kube.objects import Slot
from resource_patch._spec.builder import build
from resource_patch._spec.model import Instance, Override
from resource_patch._spec.recorded import KEY, news, read_recorded
from resource_patch._spec.settings import read_settings

FROM_CONFIG = Instance(
    ("db",),
    default_requests=types.MappingProxyType({"memory": Quantity("0.9Gi"), "cpu": 0.25}),
    max_allowed={"db": {"memory": "4 GiB"}},
    override_policy=OverridePolicy(capabilities={"NET_ADMIN"}, config_deny=["spec.affinity"]),
    settings=read_settings({"mode": "in-place", "rollback_after": None}),
)
IN_CODE = Instance(
    ("exporter",),
    limits={"memory": "100Mi"},
    options={Slot("exporter", "limits", "memory"): "profile"},
    overrides=(Override("pod_overrides", None, {"spec": {"priorityClassName": "high"}}),),
    api="callback",
)
OPTIONS = {"memory": "2Gi", "cpu": None, "resource_preflight": "strict", "password": "hunter2"}


def stored(instances, options):
    return json.loads(json.dumps(news(build(instances, options), {})))


def test_the_record_builds_the_same_and_holds_no_other_option():
    changes = stored([FROM_CONFIG, IN_CODE], OPTIONS)
    again, first = build(*read_recorded(changes)), build([FROM_CONFIG, IN_CODE], OPTIONS)
    assert again._replace(instances=(), config={}) == first._replace(instances=(), config={})
    assert "hunter2" not in str(changes)


@pytest.mark.parametrize(
    ("change", "is_new"),
    [({"memory": "2048 MiB"}, False), ({"password": "x"}, False), ({"cpu": "1"}, True)],
)
def test_only_a_new_meaning_is_news(change, is_new):
    changes = stored([FROM_CONFIG], OPTIONS)
    assert bool(news(build([FROM_CONFIG], OPTIONS | change), changes)) == is_new


def test_nothing_is_recorded_where_the_template_tells_all_or_there_is_no_room():
    assert stored([IN_CODE], {"profile": "large"}) == {}
    assert stored([Instance(("db",))], {"memory": None}) == {}
    long = build([FROM_CONFIG], {"pod-overrides": "spec: {priorityClassName: a}\n#" + "x" * 40_000})
    assert news(long, stored([FROM_CONFIG], OPTIONS)) == {KEY: None}


@pytest.mark.parametrize("damage", [7, [], {"instances": [7]}, {"instances": [{}], "options": {}}])
def test_a_damaged_record_is_none(damage):
    assert read_recorded({KEY: damage}) is None


def test_keys_of_a_newer_library_are_left_out():
    changes = stored([FROM_CONFIG], OPTIONS)
    (instance,) = changes[KEY]["instances"]
    instance["future"] = instance["settings"]["future"] = 1
    assert read_recorded(changes).options["memory"] == "2Gi"
