"""The fields of Kubernetes' objects that we use. Import this only under `TYPE_CHECKING`.

A key is `Required` where the API server always sends it.
"""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from typing_extensions import Required, TypedDict

Labels = dict[str, str]
ResourceList = dict[str, str]
_Spec = TypeVar("_Spec")
_Status = TypeVar("_Status")


class ManagedFieldsEntry(TypedDict, total=False, closed=True):
    manager: str
    operation: str
    subresource: str
    time: str
    fieldsV1: dict[str, Any]


class OwnerReference(TypedDict, total=False, closed=True):
    apiVersion: Required[str]
    kind: Required[str]
    name: Required[str]
    uid: Required[str]
    controller: bool


class ObjectMeta(TypedDict, total=False, closed=True):
    name: Required[str]
    namespace: Required[str]
    uid: Required[str]
    resourceVersion: Required[str]
    creationTimestamp: Required[str]
    generation: int
    deletionTimestamp: str
    deletionGracePeriodSeconds: int
    labels: Labels
    annotations: Labels
    finalizers: list[str]
    ownerReferences: list[OwnerReference]
    managedFields: list[ManagedFieldsEntry]


class Object(TypedDict, Generic[_Spec, _Status], total=False, closed=True):
    apiVersion: str
    kind: str
    metadata: Required[ObjectMeta]
    spec: Required[_Spec]
    status: Required[_Status]


class Condition(TypedDict, total=False, closed=True):
    type: Required[str]
    status: Required[str]
    reason: str
    message: str
    lastTransitionTime: str
    observedGeneration: int


class SelectorRequirement(TypedDict, total=False, closed=True):
    key: Required[str]
    operator: Required[str]
    values: list[str]


class LabelSelector(TypedDict, total=False, closed=True):
    matchLabels: Labels
    matchExpressions: list[SelectorRequirement]


class NodeSelectorTerm(TypedDict, total=False, closed=True):
    matchExpressions: list[SelectorRequirement]
    matchFields: list[SelectorRequirement]


class NodeSelector(TypedDict, total=False, closed=True):
    nodeSelectorTerms: list[NodeSelectorTerm]


class PodAffinityTerm(TypedDict, total=False, closed=True):
    topologyKey: Required[str]
    labelSelector: LabelSelector
    namespaces: list[str]
    namespaceSelector: LabelSelector
    matchLabelKeys: list[str]
    mismatchLabelKeys: list[str]


class NodeAffinity(TypedDict, total=False, closed=True):
    requiredDuringSchedulingIgnoredDuringExecution: NodeSelector


class WeightedPodAffinityTerm(TypedDict, closed=True):
    weight: int
    podAffinityTerm: PodAffinityTerm


class PodAffinity(TypedDict, total=False, closed=True):
    requiredDuringSchedulingIgnoredDuringExecution: list[PodAffinityTerm]
    preferredDuringSchedulingIgnoredDuringExecution: list[WeightedPodAffinityTerm]


class Affinity(TypedDict, total=False, closed=True):
    nodeAffinity: NodeAffinity
    podAffinity: PodAffinity
    podAntiAffinity: PodAffinity


class Taint(TypedDict, total=False, closed=True):
    key: Required[str]
    effect: Required[str]
    value: str


class Toleration(TypedDict, total=False, closed=True):
    key: str
    operator: str
    value: str
    effect: str


class TopologySpreadConstraint(TypedDict, total=False, closed=True):
    maxSkew: Required[int]
    topologyKey: Required[str]
    whenUnsatisfiable: Required[str]
    labelSelector: LabelSelector
    matchLabelKeys: list[str]
    minDomains: int
    nodeAffinityPolicy: str
    nodeTaintsPolicy: str


class ResourceRequirements(TypedDict, total=False, closed=True):
    requests: ResourceList
    limits: ResourceList
    claims: list[dict[str, str]]


class ResizePolicy(TypedDict, closed=True):
    resourceName: str
    restartPolicy: str


class ContainerPort(TypedDict, total=False, closed=True):
    containerPort: Required[int]
    hostPort: int
    hostIP: str
    protocol: str


class Container(TypedDict, total=False, closed=True):
    name: Required[str]
    image: str
    args: list[str]
    resources: ResourceRequirements
    resizePolicy: list[ResizePolicy]
    restartPolicy: str
    restartPolicyRules: list[dict[str, Any]]
    ports: list[ContainerPort]
    env: list[dict[str, Any]]
    envFrom: list[dict[str, Any]]
    securityContext: dict[str, Any]
    volumeMounts: list[dict[str, Any]]


class PodSpec(TypedDict, total=False, closed=True):
    containers: Required[list[Container]]
    initContainers: list[Container]
    resources: ResourceRequirements
    overhead: ResourceList
    resourceClaims: list[dict[str, str]]
    volumes: list[dict[str, Any]]
    nodeName: str
    nodeSelector: Labels
    affinity: Affinity
    tolerations: list[Toleration]
    topologySpreadConstraints: list[TopologySpreadConstraint]
    schedulerName: str
    schedulingGates: list[dict[str, str]]
    priority: int
    priorityClassName: str
    preemptionPolicy: str
    runtimeClassName: str
    serviceAccountName: str
    imagePullSecrets: list[dict[str, str]]
    securityContext: dict[str, Any]
    hostname: str
    hostNetwork: bool
    hostUsers: bool
    os: dict[str, str]
    activeDeadlineSeconds: int
    terminationGracePeriodSeconds: int


class StateDetail(TypedDict, total=False, closed=True):
    reason: str
    message: str
    exitCode: int
    startedAt: str
    finishedAt: str


class ContainerState(TypedDict, total=False, closed=True):
    waiting: StateDetail
    running: StateDetail
    terminated: StateDetail


class ContainerStatus(TypedDict, total=False, closed=True):
    name: Required[str]
    ready: bool
    started: bool
    restartCount: int
    state: ContainerState
    lastState: ContainerState
    resources: ResourceRequirements
    allocatedResources: ResourceList


class PodStatus(TypedDict, total=False, closed=True):
    phase: str
    reason: str
    message: str
    observedGeneration: int
    qosClass: str
    resize: str
    nominatedNodeName: str
    resources: ResourceRequirements
    allocatedResources: ResourceList
    conditions: list[Condition]
    containerStatuses: list[ContainerStatus]
    initContainerStatuses: list[ContainerStatus]


class TemplateMeta(TypedDict, total=False, closed=True):
    labels: Labels
    annotations: Labels


class PodTemplate(TypedDict, total=False, closed=True):
    metadata: TemplateMeta
    spec: Required[PodSpec]


class RollingUpdate(TypedDict, total=False, closed=True):
    partition: int
    maxUnavailable: int | str


class UpdateStrategy(TypedDict, total=False, closed=True):
    type: str
    rollingUpdate: RollingUpdate


class StatefulSetSpec(TypedDict, total=False, closed=True):
    selector: Required[LabelSelector]
    template: Required[PodTemplate]
    replicas: int
    ordinals: dict[str, int]
    serviceName: str
    podManagementPolicy: str
    updateStrategy: UpdateStrategy
    volumeClaimTemplates: list[dict[str, Any]]


class StatefulSetStatus(TypedDict, total=False, closed=True):
    observedGeneration: int
    currentRevision: str
    updateRevision: str
    updatedReplicas: int


class NodeSpec(TypedDict, total=False, closed=True):
    unschedulable: bool
    taints: list[Taint]


class NodeStatus(TypedDict, total=False, closed=True):
    allocatable: ResourceList
    capacity: ResourceList
    features: dict[str, bool]
    runtimeHandlers: list[dict[str, Any]]
    nodeInfo: dict[str, Any]
    conditions: list[Condition]


Pod = Object[PodSpec, PodStatus]
StatefulSet = Object[StatefulSetSpec, StatefulSetStatus]
Node = Object[NodeSpec, NodeStatus]
AnyObject = Object[Any, Any]
