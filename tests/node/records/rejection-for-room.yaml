pod:
  containers:
  - name: workload
    image: registry.invalid/workload:1
    resources:
      requests: {memory: 900Gi}
steps:
- name: start
  cause: out-of-memory
  start: true
  shows:
  - {observedGeneration: 1, phase: Failed, message: 'Pod was rejected: Node didn''t have enough
      resource: memory, requested: 966367641600, used: N, capacity: N', reason: OutOfmemory,
    qosClass: Burstable}
  events:
  - {type: Warning, reason: OutOfmemory, message: 'Node didn''t have enough resource: memory,
      requested: 966367641600, used: N, capacity: N'}
