pod:
  containers:
  - name: charm
    image: registry.invalid/charm-base:ubuntu-24.04
    resources:
      requests: {memory: 64Mi}
      limits: {memory: 1Gi}
  - name: workload
    image: registry.invalid/workload:1
    resizePolicy:
    - {resourceName: cpu, restartPolicy: RestartContainer}
    - {resourceName: memory, restartPolicy: RestartContainer}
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
        resources: {}
- name: a first request and a first limit
  resize:
    workload:
      requests: {cpu: 100m, memory: 100Mi}
      limits: {memory: 200Mi}
  shows:
  - observedGeneration: 2
    phase: Running
    qosClass: Burstable
    conditions:
      PodResizeInProgress: {observedGeneration: 2, status: 'True'}
      PodReadyToStartContainers: {observedGeneration: 2, status: 'True'}
      Ready: {observedGeneration: 2, status: 'True'}
    containerStatuses:
      workload:
        state:
          running: {}
        lastState: {}
        ready: true
        restartCount: 0
        started: true
        allocatedResources: {cpu: 100m, memory: 100Mi}
        resources:
          limits: {memory: 200Mi}
          requests: {cpu: 2m, memory: '0'}
  - observedGeneration: 2
    phase: Running
    qosClass: Burstable
    conditions:
      PodReadyToStartContainers: {observedGeneration: 2, status: 'True'}
      Ready: {observedGeneration: 2, status: 'True'}
    containerStatuses:
      workload:
        state:
          running: {}
        lastState:
          terminated: {exitCode: 0, reason: Completed}
        ready: true
        restartCount: 1
        started: true
        allocatedResources: {cpu: 100m, memory: 100Mi}
        resources:
          limits: {memory: 200Mi}
          requests: {cpu: 100m, memory: 100Mi}
  events:
  - {type: Normal, reason: Killing, message: Container workload resize requires restart}
