objects:
- kind: RuntimeClass
  metadata: {name: runc}
  handler: runc
pod:
  runtimeClassName: runc
  containers:
  - name: charm
    image: registry.invalid/charm-base:ubuntu-24.04
    resources:
      requests: {memory: 64Mi}
      limits: {memory: 1Gi}
  - name: workload
    image: registry.invalid/workload:1
    resources:
      limits: {memory: 8Mi}
steps:
- name: start
  cause: start-error
  start: true
  varies: [restartCount]
  shows:
  - observedGeneration: 1
    phase: Running
    qosClass: Burstable
    conditions:
      PodReadyToStartContainers: {observedGeneration: 1, status: 'True'}
      Ready: {observedGeneration: 1, status: 'False', reason: ContainersNotReady, message: 'containers
          with unready status: [workload]'}
    containerStatuses:
      workload:
        state:
          waiting: {reason: RunContainerError, message: 'failed to create containerd task: failed
              to create shim task: OCI runtime create failed: runc create failed: unable to
              start container process: container init was OOM-killed (memory limit too low?):
              unknown'}
        lastState:
          terminated: {exitCode: 128, reason: StartError, message: 'failed to create containerd
              task: failed to create shim task: OCI runtime create failed: runc create failed:
              unable to start container process: container init was OOM-killed (memory limit
              too low?): unknown'}
        ready: false
        started: false
        allocatedResources: {memory: 8Mi}
        resources:
          limits: {memory: 8Mi}
          requests: {memory: 8Mi}
  - observedGeneration: 1
    phase: Running
    qosClass: Burstable
    conditions:
      PodReadyToStartContainers: {observedGeneration: 1, status: 'True'}
      Ready: {observedGeneration: 1, status: 'False', reason: ContainersNotReady, message: 'containers
          with unready status: [workload]'}
    containerStatuses:
      workload:
        state:
          waiting: {reason: CrashLoopBackOff, message: back-off Ns restarting failed container=workload
              pod=start-error_NAMESPACE(UID)}
        lastState:
          terminated: {exitCode: 128, reason: StartError, message: 'failed to create containerd
              task: failed to create shim task: OCI runtime create failed: runc create failed:
              unable to start container process: container init was OOM-killed (memory limit
              too low?): unknown'}
        ready: false
        started: false
        allocatedResources: {memory: 8Mi}
        resources:
          limits: {memory: 8Mi}
          requests: {memory: 8Mi}
  events:
  - {type: Warning, reason: Failed, message: 'Error: failed to create containerd task: failed
      to create shim task: OCI runtime create failed: runc create failed: unable to start container
      process: container init was OOM-killed (memory limit too low?): unknown'}
