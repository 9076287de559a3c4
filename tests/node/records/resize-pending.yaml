pod:
  containers:
  - name: workload
    image: registry.invalid/workload:1
    resources:
      requests: {memory: 50Mi}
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
        allocatedResources: {memory: 50Mi}
        resources:
          requests: {memory: 50Mi}
- name: more than the node has
  resize:
    workload:
      requests: {memory: 900Gi}
  shows:
  - observedGeneration: 2
    phase: Running
    qosClass: Burstable
    conditions:
      PodResizePending: {observedGeneration: 2, status: 'True', reason: Infeasible, message: 'Node
          didn''t have enough capacity: memory, requested: 966367641600, capacity: N'}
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
        allocatedResources: {memory: 50Mi}
        resources:
          requests: {memory: 50Mi}
- name: more than is free
  cause: no-room
  resize:
    workload:
      requests: {memory: 2Gi}
  shows:
  - observedGeneration: 3
    phase: Running
    qosClass: Burstable
    conditions:
      PodResizePending: {observedGeneration: 3, status: 'True', reason: Deferred, message: 'Node
          didn''t have enough resource: memory, requested: 2147483648, used: N, capacity: N'}
      PodReadyToStartContainers: {observedGeneration: 3, status: 'True'}
      Ready: {observedGeneration: 3, status: 'True'}
    containerStatuses:
      workload:
        state:
          running: {}
        lastState: {}
        ready: true
        restartCount: 0
        started: true
        allocatedResources: {memory: 50Mi}
        resources:
          requests: {memory: 50Mi}
- name: room is freed
  cause: room
  shows:
  - observedGeneration: 3
    phase: Running
    qosClass: Burstable
    conditions:
      PodReadyToStartContainers: {observedGeneration: 3, status: 'True'}
      Ready: {observedGeneration: 3, status: 'True'}
    containerStatuses:
      workload:
        state:
          running: {}
        lastState: {}
        ready: true
        restartCount: 0
        started: true
        allocatedResources: {memory: 2Gi}
        resources:
          requests: {memory: 2Gi}
