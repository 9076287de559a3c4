pod:
  containers:
  - name: workload
    image: registry.invalid/workload:1
    resources:
      requests: {memory: 20Mi}
      limits: {memory: 50Mi}
steps:
- name: start
  start: true
  shows:
  - observedGeneration: 1
    phase: Running
    qosClass: Burstable
    conditions:
      PodReadyToStartContainers: {observedGeneration: 1, status: 'True'}
      Ready: {observedGeneration: 1, status: 'True'}
    containerStatuses:
      workload:
        state:
          running: {}
        lastState: {}
        ready: true
        restartCount: 0
        started: true
        allocatedResources: {memory: 20Mi}
        resources:
          limits: {memory: 50Mi}
          requests: {memory: 20Mi}
- name: one kill
  cause: oom-once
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
  - observedGeneration: 1
    phase: Running
    qosClass: Burstable
    conditions:
      PodReadyToStartContainers: {observedGeneration: 1, status: 'True'}
      Ready: {observedGeneration: 1, status: 'True'}
    containerStatuses:
      workload:
        state:
          running: {}
        lastState:
          terminated: {exitCode: 137, reason: OOMKilled}
        ready: true
        restartCount: 1
        started: true
        allocatedResources: {memory: 20Mi}
        resources:
          limits: {memory: 50Mi}
          requests: {memory: 20Mi}
