"""What each field of a pod, and each of the scheduler's plugins, has to do with the pre-flight.

Tests hold these lists against the API server's schema and the scheduler's default profile. A field
that is in neither list raises a doubt.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._kube.pod_totals import all_containers
from .._reasons.scheduler import SchedulingDoubt
from .finding import Finding

if TYPE_CHECKING:
    from .._kube import types as k8s


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MODELLED = {
    "PodSpec": _words("""
        activeDeadlineSeconds affinity containers hostNetwork initContainers nodeName nodeSelector
        overhead preemptionPolicy priority priorityClassName resourceClaims resources
        runtimeClassName schedulerName schedulingGates tolerations topologySpreadConstraints volumes
    """),
    "Container": _words("name ports resources restartPolicy"),
    "Volume": _words("ephemeral name persistentVolumeClaim"),
}
NO_EFFECT_ON_PLACEMENT = {
    "PodSpec": _words("""
        automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers
        hostAliases hostIPC hostPID hostUsers hostname hostnameOverride imagePullSecrets os
        readinessGates restartPolicy securityContext serviceAccount serviceAccountName
        setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds
    """),
    "Container": _words("""
        args command env envFrom image imagePullPolicy lifecycle livenessProbe readinessProbe
        resizePolicy restartPolicyRules securityContext startupProbe stdin stdinOnce
        terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir
    """),
    "Volume": _words("""
        cephfs configMap csi downwardAPI emptyDir fc flexVolume flocker gitRepo glusterfs hostPath
        image nfs photonPersistentDisk projected quobyte scaleIO secret storageos
    """),
}
UPDATE_STRATEGIES = ("RollingUpdate", "OnDelete")


def doubts(statefulset: k8s.StatefulSet, pod: k8s.Pod) -> Iterator[Finding]:
    """Yield a doubt for each thing in the pod or the rollout whose effect we do not model."""
    strategy = statefulset["spec"].get("updateStrategy", {}).get("type", "RollingUpdate")
    if strategy not in UPDATE_STRATEGIES:
        yield Finding(SchedulingDoubt.UPDATE_STRATEGY(strategy=strategy), doubt=True)
    spec, containers = pod["spec"], all_containers(pod)
    parts = {"PodSpec": [spec], "Container": containers, "Volume": spec.get("volumes", ())}
    fields = [
        field
        for kind, objects in parts.items()
        for each in objects
        for field in sorted(each.keys() - MODELLED[kind] - NO_EFFECT_ON_PLACEMENT[kind])
    ]
    # From 1.35 these need a node that declares the feature.
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        fields.append("hostUsers")
    rules = (rule for container in containers for rule in container.get("restartPolicyRules", ()))
    if any(rule.get("action") != "Restart" for rule in rules):
        fields.append("restartPolicyRules")
    for field in dict.fromkeys(fields):
        yield Finding(SchedulingDoubt.FIELD(field=field), doubt=True)
