pod:
  containers:
  - name: workload
    image: registry.invalid/workload:1
    resources:
      requests: {memory: 20Mi}
      limits: {memory: 50Mi}
    command: [sh, -c, sleep 3; trap 'exit 0' TERM; (dd if=/dev/zero bs=100M count=1 | sleep
        999999) & wait]
steps:
- name: start
  cause: oom
  start: true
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
          terminated: {exitCode: 137, reason: OOMKilled}
        lastState: {}
        ready: false
        restartCount: 0
        started: false
        allocatedResources: {memory: 20Mi}
        resources:
          limits: {memory: 50Mi}
          requests: {memory: 20Mi}
- name: back off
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
          waiting: {reason: CrashLoopBackOff, message: back-off Ns restarting failed container=workload
              pod=oom-loop_NAMESPACE(UID)}
        lastState:
          terminated: {exitCode: 137, reason: OOMKilled}
        ready: false
        started: false
        allocatedResources: {memory: 20Mi}
        resources:
          limits: {memory: 50Mi}
          requests: {memory: 20Mi}
  events:
  - {type: Warning, reason: BackOff, message: Back-off restarting failed container workload
      in pod oom-loop_NAMESPACE(UID)}
