pod:
  containers:
  - name: charm
    image: registry.invalid/charm-base:ubuntu-24.04
    resources:
      requests: {memory: 64Mi}
      limits: {memory: 1Gi}
  - {name: workload, image: 'registry.invalid/workload:1'}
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
- name: a first request
  resize:
    workload:
      requests: {cpu: 100m, memory: 50Mi}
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
        allocatedResources: {cpu: 100m, memory: 50Mi}
        resources:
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
        lastState: {}
        ready: true
        restartCount: 0
        started: true
        allocatedResources: {cpu: 100m, memory: 50Mi}
        resources:
          requests: {cpu: 100m, memory: 50Mi}
  events:
  - {type: Normal, reason: ResizeCompleted, message: 'Pod resize completed: {"containers":[{"name":"charm","resources":{"limits":{"memory":"1Gi"},"requests":{"memory":"64Mi"}}},{"name":"workload","resources":{"requests":{"cpu":"100m","memory":"50Mi"}}}]}'}
- name: a first limit
  resize:
    workload:
      limits: {cpu: 500m, memory: 200Mi}
  shows:
  - observedGeneration: 3
    phase: Running
    qosClass: Burstable
    conditions:
      PodResizeInProgress: {observedGeneration: 3, status: 'True'}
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
        allocatedResources: {cpu: 100m, memory: 50Mi}
        resources:
          limits: {cpu: 500m, memory: 200Mi}
          requests: {cpu: 100m, memory: 50Mi}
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
        allocatedResources: {cpu: 100m, memory: 50Mi}
        resources:
          limits: {cpu: 500m, memory: 200Mi}
          requests: {cpu: 100m, memory: 50Mi}
- name: raise the limit
  resize:
    workload:
      limits: {memory: '966367642'}
  shows:
  - observedGeneration: 4
    phase: Running
    qosClass: Burstable
    conditions:
      PodResizeInProgress: {observedGeneration: 4, status: 'True'}
      PodReadyToStartContainers: {observedGeneration: 4, status: 'True'}
      Ready: {observedGeneration: 4, status: 'True'}
    containerStatuses:
      workload:
        state:
          running: {}
        lastState: {}
        ready: true
        restartCount: 0
        started: true
        allocatedResources: {cpu: 100m, memory: 50Mi}
        resources:
          limits: {cpu: 500m, memory: 200Mi}
          requests: {cpu: 100m, memory: 50Mi}
  - observedGeneration: 4
    phase: Running
    qosClass: Burstable
    conditions:
      PodReadyToStartContainers: {observedGeneration: 4, status: 'True'}
      Ready: {observedGeneration: 4, status: 'True'}
    containerStatuses:
      workload:
        state:
          running: {}
        lastState: {}
        ready: true
        restartCount: 0
        started: true
        allocatedResources: {cpu: 100m, memory: 50Mi}
        resources:
          limits: {cpu: 500m, memory: '966367642'}
          requests: {cpu: 100m, memory: 50Mi}
- name: lower the limit
  resize:
    workload:
      limits: {memory: '71974912'}
  shows:
  - observedGeneration: 5
    phase: Running
    qosClass: Burstable
    conditions:
      PodReadyToStartContainers: {observedGeneration: 5, status: 'True'}
      Ready: {observedGeneration: 5, status: 'True'}
    containerStatuses:
      workload:
        state:
          running: {}
        lastState: {}
        ready: true
        restartCount: 0
        started: true
        allocatedResources: {cpu: 100m, memory: 50Mi}
        resources:
          limits: {cpu: 500m, memory: 70288Ki}
          requests: {cpu: 100m, memory: 50Mi}
