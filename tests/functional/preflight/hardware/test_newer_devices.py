"""What becomes the default in Kubernetes 1.35 to 1.37, held to the real scheduler."""

import pytest

from tests.functional.preflight import asking
from tests.sandbox import Juju
from tests.unit.preflight.hardware import manifests
from tests.unit.preflight.hardware.manifests import ask, device

from .differential import run_batch
from .test_device_oddities import RAN, REFUSED, case

GPU = "nvidia.com/gpu"


@pytest.fixture
def cluster(cluster_of):
    return cluster_of("1.34+next")


def test_an_extended_resource_is_served_by_a_class_or_by_a_device_plugin(cluster):
    cluster.add_node("claimed")
    cluster.create(manifests.resource_slice("claimed", [device("only")]))
    cluster.create({**manifests.device_class(), "spec": {"extendedResourceName": GPU}})
    app = Juju(cluster).deploy()
    assert asking.ask(app, None, {GPU: "2"}).message == (
        f"demo-0 fits no node: {GPU} needs 2 devices: 1 match, 1 free (1 would fit); lower gpu"
    )
    assert asking.ask(app, None, {GPU: "1"}).fits
    assert asking.make(app, None, {GPU: "1"})
    assert asking.ask(app, {"cpu": "1"}).fits  # The old pod gives its device back.
    assert not asking.ask(app, {"cpu": "1"}, replicas=2).fits
    cluster.add_node("plugged", resources={GPU: 1})
    assert asking.ask(app, {"cpu": "1"}, replicas=2).fits
    assert not asking.ask(app, None, {GPU: "2"}).fits
    assert not asking.make(app, None, {GPU: "2"}, patience=2.5)


def test_consumable_capacity(cluster):
    def sharing(number, asked, replicas=1, is_shareable=True, **policy):
        card = {**device("card", memory="16Gi"), "allowMultipleAllocations": is_shareable}
        card["capacity"]["memory"].update({"requestPolicy": policy} if policy else {})
        request = ask(capacity={"requests": {"memory": asked}})
        return case(number, [([card],)], replicas=replicas, r=request)

    rounded = {"default": "6Gi", "validRange": {"min": "6Gi", "step": "2Gi"}}
    expectations = [
        (sharing(0, "32Gi"), REFUSED),
        (sharing(1, "8Gi", 2), RAN),
        (sharing(2, "6Gi", 3), REFUSED),
        (sharing(3, "1Gi", 3, **rounded), REFUSED),
        (sharing(4, "7Gi", 2, **rounded), RAN),
        (sharing(5, "32Gi", is_shareable=False), REFUSED),
        (sharing(6, "8Gi", is_shareable=False), RAN),
    ]
    trials = run_batch(cluster, [each for each, _ in expectations])
    assert [trial.result for trial in trials] == [expected for _, expected in expectations]
