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
- name: a first limit below the usage
  cause: memory-in-use
  resize:
    workload:
      requests: {memory: 50Mi}
      limits: {memory: 50Mi}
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
        allocatedResources: {memory: 50Mi}
        resources:
          limits: {memory: 50Mi}
          requests: {memory: '0'}
  - observedGeneration: 2
    phase: Running
    qosClass: Burstable
    conditions:
      PodResizeInProgress: {observedGeneration: 2, status: 'True', reason: Error, message: 'cannot
          decrease memory limits: attempting to set container "workload" memory limit (52428800)
          below current usage (N)'}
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
          limits: {memory: 50Mi}
          requests: {memory: '0'}
- name: a limit above the usage
  resize:
    workload:
      limits: {memory: 400Mi}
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
        allocatedResources: {memory: 50Mi}
        resources:
          limits: {memory: 400Mi}
          requests: {memory: 50Mi}
- name: a lower limit below the usage
  resize:
    workload:
      limits: {memory: 60Mi}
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
        allocatedResources: {memory: 50Mi}
        resources:
          limits: {memory: 400Mi}
          requests: {memory: 50Mi}
  - observedGeneration: 4
    phase: Running
    qosClass: Burstable
    conditions:
      PodResizeInProgress: {observedGeneration: 4, status: 'True', reason: Error, message: 'cannot
          decrease memory limits: attempting to set container "workload" memory limit (62914560)
          below current usage (N)'}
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
        allocatedResources: {memory: 50Mi}
        resources:
          limits: {memory: 400Mi}
          requests: {memory: 50Mi}
