"""A charm that starts its workload only if `is_ready()`, and assigns its status in handlers."""

import logging

import ops

from charms.observability_libs.v0.kubernetes_compute_resources_patch import (
    KubernetesComputeResourcesPatch,
    adjust_resource_requirements,
)

logger = logging.getLogger(__name__)


class GatedCharm(ops.CharmBase):
    def __init__(self, framework):
        super().__init__(framework)
        self.has_started = False
        self.resources = KubernetesComputeResourcesPatch(
            self, "workload", resource_reqs_func=self.wanted
        )
        framework.observe(self.resources.on.patch_failed, self.on_patch_failed)
        framework.observe(self.on.leader_elected, self.on_leader_elected)
        for event in (self.on.config_changed, self.on.upgrade_charm, self.on.start):
            framework.observe(event, self.configure)

    def wanted(self):
        limits = {"memory": self.config.get("memory")}
        requests = {"memory": self.config.get("memory-request", "200Mi")}
        return adjust_resource_requirements(limits, requests)

    def on_patch_failed(self, event):
        self.unit.status = ops.BlockedStatus(event.message)

    def on_leader_elected(self, _):
        self.unit.status = ops.ActiveStatus("leading")

    def configure(self, _):
        if not self.resources.is_ready():
            self.unit.status = ops.WaitingStatus("waiting for the patch")
        elif self.config.get("gpu"):
            self.unit.status = ops.BlockedStatus("needs a driver")
        else:
            logger.info("starting the workload")
            self.has_started = True
            self.unit.status = ops.ActiveStatus("serving")


if __name__ == "__main__":
    ops.main(GatedCharm)
