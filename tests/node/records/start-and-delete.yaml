pod:
  containers:
  - name: workload
    image: registry.invalid/workload:1
    resources:
      requests: {cpu: 10m, memory: 20Mi}
      limits: {memory: '71974912'}
steps:
- name: start
  start: true
  shows:
  - observedGeneration: 1
    phase: Pending
    qosClass: Burstable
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
        allocatedResources: {cpu: 10m, memory: 20Mi}
        resources:
          limits: {memory: 70288Ki}
          requests: {cpu: 10m, memory: 20Mi}
- name: delete
  delete: true
  shows:
  - observedGeneration: 2
    phase: Succeeded
    qosClass: Burstable
    conditions:
      PodReadyToStartContainers: {observedGeneration: 2, status: 'False'}
      Ready: {observedGeneration: 2, status: 'False', reason: PodCompleted}
    containerStatuses:
      workload:
        state:
          terminated: {exitCode: 0, reason: Completed}
        lastState: {}
        ready: false
        restartCount: 0
        started: false
        allocatedResources: {cpu: 10m, memory: 20Mi}
        resources:
          limits: {memory: '71974912'}
          requests: {cpu: 10m, memory: 20Mi}
    terminating: true
  events:
  - {type: Normal, reason: Killing, message: Stopping container workload}
