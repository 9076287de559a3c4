"""`ResourcePatcher`: the layer that charms' unit tests replace."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from lightkube.models.core_v1 import ResourceRequirements

from resource_patch._errors import ContainerNotFoundError, Refusal
from resource_patch._kube import kinds
from resource_patch._kube.amounts import amounts_in_force, amounts_of, nest
from resource_patch._kube.objects import Slot, condition, named
from resource_patch._quantity import Quantity
from resource_patch._reasons.spec import CharmCode

from . import _mocks
from ._backends import Alone, InCharm

if TYPE_CHECKING:
    from resource_patch._kube import types as k8s

_Pod = TypeVar("_Pod", bound="k8s.Pod | k8s.PodTemplate")


class ResourcePatcher:
    """Reads and sets one container's resources. Constructing it makes no request.

    The methods that return what is in the cluster raise an exception if they cannot read it.

    Args:
        namespace: The model's namespace.
        statefulset_name: The application's name.
        container_name: The name of a workload container.
    """

    def __init__(self, namespace: str, statefulset_name: str, container_name: str) -> None:
        self.namespace = namespace
        self.statefulset_name = statefulset_name
        self.container_name = container_name
        self.backend: InCharm | Alone = Alone(
            namespace, statefulset_name, container_name, _mocks.MockedClient().is_in_the_way
        )

    def apply(self, resource_reqs: ResourceRequirements, dry_run: bool = False) -> None:
        """Put these values in the template, if the pre-flight lets them through.

        Args:
            resource_reqs: The container's requests and limits.
            dry_run: Whether to check the values without writing them.

        Raises:
            ValueError: If the values are refused. Its message suits a Blocked status.
        """
        outcome = self.backend.settle(lambda: resource_reqs, write=not dry_run)
        if outcome.state == "blocked" and outcome.reason:
            raise Refusal(outcome.reason)

    def is_failed(self, resource_reqs_func: Callable[[], ResourceRequirements]) -> tuple[bool, str]:
        """Check the values that the callback returns, without writing them.

        Returns:
            `(True, message)` if they are refused, and otherwise `(False, "")`.
        """
        outcome = self.backend.settle(resource_reqs_func, write=False)
        return (True, outcome.message) if outcome.state == "blocked" else (False, "")

    def is_in_progress(self) -> bool:
        """Report whether a change has yet to come into force."""
        return self.backend.settle(None, write=False).state == "waiting"

    def is_patched(self, resource_reqs: ResourceRequirements) -> bool:
        """Report whether the template has these values, however they are spelled."""
        desired, cluster = self.backend.desired(lambda: resource_reqs), self.backend.reconciler()
        return cluster is None or cluster.has_template(desired)

    def is_ready(self, pod_name: str, resource_reqs: ResourceRequirements) -> bool:
        """Report whether these values are in the template, and in force in that pod."""
        if isinstance(self.backend, InCharm) and pod_name == self.backend.pod_name:
            return self.backend.settle(lambda: resource_reqs, write=False).state == "active"
        desired, cluster = self.backend.desired(lambda: resource_reqs), self.backend.reconciler()
        return cluster is None or cluster.has_in_force(desired, pod_name)

    def get_templated(self) -> ResourceRequirements:
        """Return the container's requests and limits in the template, whoever set them."""
        cluster = self.backend.reconciler()
        return self._requirements(cluster and cluster.app.snapshot().template, amounts_of)

    def get_actual(self, pod_name: str) -> ResourceRequirements:
        """Return the container's requests and limits that are in force in a pod."""
        if (cluster := self.backend.reconciler()) is None:
            return ResourceRequirements()
        app = cluster.app
        pod = app.api.get(kinds.POD, pod_name, app.namespace)
        # Only a resize that is under way needs the StatefulSet, which takes trust to read.
        if condition(pod, "PodResizeInProgress"):
            return self._requirements(pod, app.snapshot().in_force)
        return self._requirements(pod, lambda pod: amounts_in_force(pod, app.api.now()))

    def _requirements(
        self, pod: _Pod | None, read: Callable[[_Pod], Mapping[Slot, Quantity]]
    ) -> ResourceRequirements:
        if pod is None:
            return ResourceRequirements()
        if named(pod["spec"]["containers"], self.container_name) is None:
            raise ContainerNotFoundError(CharmCode.NO_CONTAINER(container=self.container_name))
        return ResourceRequirements(**nest(read(pod)).get(self.container_name, {}))
