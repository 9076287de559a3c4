"""Would the kubelet start the pod? `tests/node` holds these rules to a real one."""

from .asking import ask


def test_one_node_without_the_handler_is_enough_to_refuse(cluster, juju):
    def add_node(name, *handlers):
        cluster.add_node(name)
        status = {"runtimeHandlers": [{"name": each} for each in ("", *handlers)]}
        cluster.patch("Node", name, {"status": status}, subresource="status")

    add_node("home", "kata")
    app = juju.deploy()
    cluster.create({"kind": "RuntimeClass", "metadata": {"name": "safe"}, "handler": "kata"})
    assert ask(app, runtimeClassName="safe").fits
    add_node("plain", "runc")
    assert ask(app, runtimeClassName="safe").message == (
        "node plain lacks handler kata of RuntimeClass safe; install it or select other nodes"
    )
    assert ask(app, runtimeClassName="safe", nodeSelector={"kubernetes.io/hostname": "home"}).fits


def test_no_memory_limit_below_the_floor_is_accepted_or_advised(cluster, juju):
    cluster.add_node(memory="76Mi")  # Juju's own container takes 64Mi.
    app = juju.deploy()
    assert ask(app, None, {"memory": "8Mi"}).message.endswith("raise memory to at least 13Mi")
    verdict = ask(app, None, {"memory": "1Gi"})
    assert "fits no node" in verdict.message
    assert not verdict.largest
