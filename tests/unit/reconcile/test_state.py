import json

import pytest

from resource_patch import Quantity
from resource_patch._errors import Refusal
from resource_patch._kube.objects import STATE_ANNOTATION, Slot
from resource_patch._reconcile.state import (
    Infeasible,
    Record,
    Resize,
    Size,
    read_record,
    write_record,
)

LIMIT, REQUEST = Slot("db", "limits", "memory"), Slot("db", "requests", "memory")

# Stored on StatefulSets in the field: every later version must read this text, whole.
VERSION_1 = (
    '{"version":1,"overrides":{"nodeSelector":{"disk":"ssd"}},"outdated":["db-5859684d7d"],'
    '"resize":{"goal":{"template":{"db":{"limits":{"memory":"2Gi"}}},'
    '"pods":{"db":{"limits":{"memory":"2Gi"},"requests":{"memory":"2Gi"}}}},'
    '"undo":{"template":{},"pods":{"db":{"requests":{"memory":"0"}}}},'
    '"since":1798188176.354,"added_limits":[["db","memory"]]},'
    '"infeasible":{"key":"0123456789abcdef","cause":"too large"},"resized_at":1798100000.5,'
    '"leftovers":[["uid-0","db","memory"]]}'
)
RECORD = Record(
    overrides={"nodeSelector": {"disk": "ssd"}},
    outdated=("db-5859684d7d",),
    resize=Resize(
        goal=Size({LIMIT: Quantity("2Gi")}, {LIMIT: Quantity("2Gi"), REQUEST: Quantity("2Gi")}),
        undo=Size({}, {REQUEST: Quantity("0")}),
        since=1798188176.354,
        added_limits=frozenset({LIMIT}),
    ),
    infeasible=Infeasible("0123456789abcdef", "too large"),
    resized_at=1798100000.5,
    leftovers=frozenset({("uid-0", LIMIT)}),
)


def read(text):
    return read_record({"metadata": {"name": "db", "annotations": {STATE_ANNOTATION: text}}})


def test_version_1_is_read_and_written_whole():
    assert read(VERSION_1) == RECORD
    assert write_record(RECORD) == VERSION_1
    assert read('{"version":1}') == read(None) == Record()


def test_a_newer_version_is_not_called_damaged():
    with pytest.raises(Refusal, match=r"from a newer library \(format 2\)"):
        read('{"version":2,"anything":[]}')


def with_each_value_spoilt(value):
    yield [[]]
    if isinstance(value, dict):
        for key in value.keys() - {"overrides"}:  # The overrides check their own memory.
            yield from ({**value, key: spoilt} for spoilt in with_each_value_spoilt(value[key]))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "null",
        VERSION_1[:-1],
        "[" * 100_000,
        '{"version":true}',
        '{"version":0}',
        '{"version":1,"resise":{}}',
        '{"version":1,"resized_at":NaN}',
        *sorted(map(json.dumps, with_each_value_spoilt(json.loads(VERSION_1)))),
    ],
    ids=lambda text: str(len(text)),
)
def test_damage_is_refused(text):
    with pytest.raises(Refusal, match="is damaged; restore or remove it"):
        read(text)
