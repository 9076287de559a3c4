pod:
  containers:
  - name: workload
    image: registry.invalid/workload:1
    resources:
      limits: {ephemeral-storage: 20Mi}
    volumeMounts:
    - {name: data, mountPath: /data}
  volumes:
  - name: data
    emptyDir: {}
steps:
- name: start
  start: true
  shows:
  - observedGeneration: 1
    phase: Running
    qosClass: BestEffort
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
        allocatedResources: {ephemeral-storage: 20Mi}
        resources:
          limits: {ephemeral-storage: 20Mi}
          requests: {ephemeral-storage: 20Mi}
        volumeMounts:
        - {name: data, mountPath: /data}
- name: the emptyDir outgrows the limit
  cause: evict
  varies: [conditions, containerStatuses]
  shows:
  - {observedGeneration: 1, phase: Failed, message: 'Pod ephemeral local storage usage exceeds
      the total limit of containers 20Mi. ', reason: Evicted, qosClass: BestEffort}
  # The kubelet can report the container's clean exit first, and then only the Event tells.
  or_shows: {observedGeneration: 1, phase: Succeeded, qosClass: BestEffort}
  events:
  - {type: Warning, reason: Evicted, message: 'Pod ephemeral local storage usage exceeds the
      total limit of containers 20Mi. '}
