"""A verdict as text and as JSON, and the status that findings make."""

import json

from resource_patch._kube.objects import Slot
from resource_patch._preflight.change import Change
from resource_patch._preflight.check import conclude
from resource_patch._preflight.finding import Finding
from resource_patch._preflight.verdict import (
    Answer,
    NearestMiss,
    ReplicaVerdict,
    Shortfall,
    Verdict,
)
from resource_patch._reasons import Common
from resource_patch._reasons.admission import Admission, AmountPhrase
from resource_patch._reasons.kubelet import KubeletPhrase

from .plain import container

LONG = Admission.REFUSED(message="x" * 99)


def test_the_whole_verdict_is_json_and_printable():
    near = NearestMiss("a", ("too little\x1b[31m",), (Shortfall.of("memory", 2**31, 2**30, 2**32),))
    replica = ReplicaVerdict("app-0", rejected={"resources": 2}, nearest_miss=near)
    verdict = Verdict(Answer.DOES_NOT_FIT, "no\nway", replicas=(replica,))
    assert verdict.report().splitlines() == [
        "does not fit: no way",
        "  nodes for app-0: 0 feasible, 2 rejected: not enough resources",
        "    nearest miss, a: too little\\x1b[31m",
        "      memory: needs 2 GiB, 1 GiB of 4 GiB is free",
    ]
    plain = json.loads(json.dumps(verdict.as_dict()))
    assert plain["answer"] == "does not fit"
    assert plain["replicas"][0]["nearest_miss"]["shortfalls"] == [
        {"resource": "memory", "needed": "2Gi", "free": "1Gi", "allocatable": "4Gi"}
    ]


def test_long_names_never_push_the_value_or_the_way_out_off_the_status():
    slot = Slot("main", "requests", "memory")
    template = {"spec": {"containers": [container(requests={"memory": "9Gi"})]}}
    change = Change({}, [], template, {slot: "memory-request"})
    exceeds = AmountPhrase.EXCEEDS_QUOTA(quota="q" * 200)
    findings = [Finding(LONG, doubt=True), Finding(LONG, predicate=exceeds)]
    verdict = conclude(change, findings, {slot: 2**30})
    assert verdict.answer is Answer.DOES_NOT_FIT
    assert len(verdict.message) <= 120
    assert verdict.message.endswith("q (1 GiB would fit); lower memory-request")


def test_several_amounts_each_stand_beside_their_option():
    def message(*names):
        options = {Slot(name, "requests", "memory"): f"{name}-memory-request" for name in names}
        predicate = Common.VERBATIM(cause="fits no node for demo-0", way_out="")
        finding = Finding(LONG, predicate=predicate, detail=KubeletPhrase.SHORT(amount="10.06 GiB"))
        lower = {slot: (n + 1) * 2**30 for n, slot in enumerate(options)}
        return conclude(Change({}, [], {}, options), [finding], lower).message

    assert message("workload", "sidecar") == (
        "the pod fits no node for demo-0; "
        "lower workload-memory-request to 1 GiB and sidecar-memory-request to 2 GiB"
    )
    assert message("workload", "sidecar", "exporter") == (
        "the pod fits no node for demo-0; lower 3 amounts, as juju debug-log shows"
    )
