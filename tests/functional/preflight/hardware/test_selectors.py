"""The scheduler's own CEL is the oracle for the cases that the unit tests run through ours."""

from tests.sandbox import wait_for
from tests.unit.preflight.hardware import manifests
from tests.unit.preflight.hardware.selector_cases import CASES, DEVICE, DRIVER, ERROR


def test_the_scheduler_agrees_with_every_case(cluster):
    cluster.add_node("node", pods=len(CASES))
    devices = [
        {
            **DEVICE,
            "name": f"gpu-{number}",
            "attributes": {**DEVICE["attributes"], "number": {"int": number}},
        }
        for number in range(len(CASES))
    ]
    cluster.create(manifests.resource_slice("node", devices))
    cluster.create(manifests.device_class())
    for number, (expression, _) in enumerate(CASES):
        own_device = f"device.attributes['{DRIVER}'].number == {number}"
        spec = manifests.claim_spec(r=manifests.ask(1, own_device, expression))
        cluster.create(manifests.claim(f"case-{number}", spec))
    for number in range(len(CASES)):
        claims = [{"name": "gpu", "resourceClaimName": f"case-{number}"}]
        cluster.add_tenant(f"case-{number}", resourceClaims=claims, managed=False)

    def answers():
        by_name = {pod["metadata"]["name"]: _answer(pod) for pod in cluster.list("Pod")}
        found = [(case[0], by_name[f"case-{number}"]) for number, case in enumerate(CASES)]
        return all(answer is not None for _, answer in found) and dict(found)

    assert wait_for(answers, "the scheduler to try every pod") == dict(CASES)


def _answer(pod):
    if pod["spec"].get("nodeName"):
        return True
    messages = " ".join(each.get("message", "") for each in pod["status"].get("conditions", ()))
    if "CEL runtime error" in messages:
        return ERROR
    return False if "cannot allocate all claims" in messages else None
