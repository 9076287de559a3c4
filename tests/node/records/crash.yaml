pod:
  containers:
  - name: workload
    image: registry.invalid/workload:1
    command: [sh, -c, sleep 3; exit 1]
steps:
- name: start
  cause: crash
  start: true
  shows:
  - observedGeneration: 1
    phase: Running
    qosClass: BestEffort
    conditions:
      PodReadyToStartContainers: {observedGeneration: 1, status: 'True'}
      Ready: {observedGeneration: 1, status: 'False', reason: ContainersNotReady, message: 'containers
          with unready status: [workload]'}
    containerStatuses:
      workload:
        state:
          terminated: {exitCode: 1, reason: Error}
        lastState: {}
        ready: false
        restartCount: 0
        started: false
        resources: {}
- name: back off
  varies: [restartCount]
  shows:
  - observedGeneration: 1
    phase: Running
    qosClass: BestEffort
    conditions:
      PodReadyToStartContainers: {observedGeneration: 1, status: 'True'}
      Ready: {observedGeneration: 1, status: 'False', reason: ContainersNotReady, message: 'containers
          with unready status: [workload]'}
    containerStatuses:
      workload:
        state:
          waiting: {reason: CrashLoopBackOff, message: back-off Ns restarting failed container=workload
              pod=crash_NAMESPACE(UID)}
        lastState:
          terminated: {exitCode: 1, reason: Error}
        ready: false
        started: false
        resources: {}
  events:
  - {type: Warning, reason: BackOff, message: Back-off restarting failed container workload
      in pod crash_NAMESPACE(UID)}
