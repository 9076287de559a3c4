"""The order in which the controller replaces pods."""

from resource_patch._preflight.change import Change
from resource_patch._preflight.rollout_order import Step, possible_orders, rollout_order
from resource_patch._preflight.scheduler.simulate import simulate

from .plain import new_pod, node, pod, view_of

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def change_of(pods, start=0, **rolling_update):
    spec = {
        "replicas": len(pods),
        "ordinals": {"start": start},
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"rollingUpdate": rolling_update},
    }
    return Change({"metadata": {"name": "app"}, "spec": spec}, pods, {})


def order_of(change):
    return rollout_order(None, change, replace_all=True).replaced


def test_with_max_unavailable_a_pod_that_is_down_comes_before_those_that_are_ready():
    pods = [
        pod("app-3"),
        pod("app-4", node="a", status=READY),
        pod("app-5", node="a", status=READY),
    ]
    assert list(order_of(change_of(pods, start=3))) == [5, 4, 3]
    assert list(order_of(change_of(pods, start=3, maxUnavailable=1))) == [3, 5, 4]


def test_of_two_pods_replaced_together_either_can_take_the_others_node():
    pods = [pod("app-0", 2, "a", status=READY), pod("app-1", 2, "b", status=READY)]
    new = {0: new_pod("app-0", 2), 1: new_pod("app-1", 2, nodeSelector={"host": "b"})}

    def can_strand(max_unavailable):
        change = change_of(pods, maxUnavailable=max_unavailable)
        steps = [Step(new[ordinal], old) for ordinal, old in order_of(change).items()]
        view = view_of([node("a", 2), node("b", 2)], [], steps)
        orders = possible_orders(change, steps)
        return any(simulate(view, order, lambda: None).failure for order in orders)

    assert [can_strand(each) for each in (1, "50%", 2, "100%")] == [False, False, True, True]
