# Prometheus alert rules for devherd. Load them with `rule_files`, or as a PrometheusRule's `spec`.
# devherd heals most faults within a second, so these fire only for what lasts or keeps recurring.
groups:
  - name: devherd
    rules:
      - alert: DevherdDown
        # Whatever the job is called: a target that has been devherd, and is down.
        expr: up == 0 and on (job, instance) last_over_time(devherd_build_info[1d])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: devherd on {{ $labels.instance }} does not answer
          description: Nothing tells whether the kubelet's device lists are true. Read its log.

      - alert: DevherdOutOfSync
        expr: devherd_in_sync == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The kubelet may be wrong about {{ $labels.resource }} on {{ $labels.instance }}
          description: /readyz and `devherd status` say why.

      - alert: DevherdNotReady
        expr: devherd_ready == 0 unless on (job, instance) devherd_in_sync == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: devherd on {{ $labels.instance }} is not discovering devices
          description: /readyz and `devherd logs discovery` say why.

      - alert: DevherdStaleHolder
        expr: devherd_stale_holders > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A pod has lost its {{ $labels.resource }} on {{ $labels.instance }}
          description: Bring the device back or delete the pod, which `devherd status` names.

      - alert: DevherdVolumeLostItsDisk
        expr: devherd_volumes_missing > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A bound volume of {{ $labels.resource }} has lost its disk on {{ $labels.instance }}
          description: Its pod waits for that disk. `devherd status` names the disk and the claim.

      - alert: DevherdStartsRefused
        expr: increase(devherd_refused_starts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A container may not start on {{ $labels.resource }} on {{ $labels.instance }}
          description: Its path leads to other hardware or none. Delete the pod to allocate afresh.

      - alert: DevherdUnhealthyDevice
        expr: devherd_units{health="unhealthy"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A device of {{ $labels.resource }} on {{ $labels.instance }} is unhealthy
          description: "`devherd status` says which and why."

      - alert: DevherdProcessKeepsDying
        expr: increase(devherd_respawns_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.process }} keeps dying on {{ $labels.instance }}"
          description: Read its log, and check the container's memory limit.

      - alert: DevherdKeepsRegistering
        expr: sum without (cause) (increase(devherd_registrations_total[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} keeps losing the kubelet on {{ $labels.instance }}"
          description: The kubelet keeps restarting, or another plugin serves the same resource.

      - alert: DevherdMissesEvents
        expr: increase(devherd_drift_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: devherd on {{ $labels.instance }} notices device changes late
          description: Check that udevd runs, and that the pod has hostNetwork and /run/udev.

      - alert: DevherdHasWarnings
        expr: devherd_warnings > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: devherd on {{ $labels.instance }} is working around a fault
          description: "`devherd status` shows the warnings."
