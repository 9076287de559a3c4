pod:
  securityContext:
    sysctls:
    - {name: kernel.msgmax, value: '65536'}
  containers:
  - {name: workload, image: 'registry.invalid/workload:1'}
steps:
- name: start
  cause: reject
  start: true
  shows:
  - {observedGeneration: 1, phase: Failed, message: 'Pod was rejected: forbidden sysctl: "kernel.msgmax"
      not allowlisted', reason: SysctlForbidden, qosClass: BestEffort}
  events:
  - {type: Warning, reason: SysctlForbidden, message: 'forbidden sysctl: "kernel.msgmax" not
      allowlisted'}
