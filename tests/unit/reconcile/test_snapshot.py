"""Which pods the controller may never replace by itself."""

import pytest

from resource_patch._reconcile.snapshot import Snapshot


def pod(ordinal, state):
    revision, _, readiness = state.partition(" ")
    metadata = {"name": f"app-{ordinal}", "labels": {"controller-revision-hash": revision}}
    ready = {"type": "Ready", "status": str(readiness == "ready")}
    return {
        "metadata": metadata,
        "spec": {} if readiness == "pending" else {"nodeName": "node"},
        "status": {"conditions": [ready]},
    }


@pytest.mark.parametrize(
    ("states", "strategy", "expected"),
    [
        (["old unready"], {}, [3]),
        (["old unready", "old unready"], {}, [4]),
        (["old unready", "new unready"], {}, []),
        (["old ready", "new ready"], {}, []),
        (["old unready"], {"type": "OnDelete"}, []),
        (["old pending", "old pending"], {}, [3, 4]),
        (["old pending", "old pending"], {"rollingUpdate": {"partition": 1}}, [4]),
    ],
)
def test_pods_to_replace_where_the_ordinals_start_at_3(states, strategy, expected):
    spec = {"replicas": len(states), "ordinals": {"start": 3}, "updateStrategy": strategy}
    statefulset = {
        "metadata": {"generation": 1},
        "spec": {**spec, "template": {}},
        "status": {"observedGeneration": 1, "updateRevision": "new"},
    }
    live = Snapshot(statefulset, [pod(*each) for each in enumerate(states, 3)])
    assert live.pods_to_replace == [live.pod(f"app-{ordinal}") for ordinal in expected]
