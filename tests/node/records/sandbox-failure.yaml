objects:
- kind: RuntimeClass
  metadata: {name: absent}
  handler: absent
pod:
  runtimeClassName: absent
  containers:
  - {name: workload, image: 'registry.invalid/workload:1'}
steps:
- name: start
  cause: sandbox-failure
  start: true
  shows:
  - observedGeneration: 1
    phase: Pending
    qosClass: BestEffort
    conditions:
      PodReadyToStartContainers: {observedGeneration: 1, status: 'False'}
      Ready: {observedGeneration: 1, status: 'False', reason: ContainersNotReady, message: 'containers
          with unready status: [workload]'}
    containerStatuses:
      workload:
        state:
          waiting: {reason: ContainerCreating}
        lastState: {}
        ready: false
        restartCount: 0
        started: false
  events:
  - {type: Warning, reason: FailedCreatePodSandBox, message: 'Failed to create pod sandbox:
      rpc error: code = Unknown desc = failed to get sandbox runtime: no runtime for "absent"
      is configured'}
- name: delete
  delete: true
  shows:
  - observedGeneration: 2
    phase: Failed
    qosClass: BestEffort
    conditions:
      PodReadyToStartContainers: {observedGeneration: 2, status: 'False'}
      Ready: {observedGeneration: 2, status: 'False', reason: ContainersNotReady, message: 'containers
          with unready status: [workload]'}
    containerStatuses:
      workload:
        state:
          terminated: {exitCode: 137, reason: ContainerStatusUnknown, message: The container
              could not be located when the pod was terminated}
        lastState: {}
        ready: false
        restartCount: 0
        started: false
    terminating: true
