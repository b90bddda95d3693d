# Prometheus alert rules. The GPU thresholds are those of provision_agent/faults.py.
# Each alert's `check` label is the name that `provision health` gives the same condition.
groups:
  # A GPU may be reported by a job's agent and a standing one at once, hence `max by`.
  # A critical fault often ends the job, and its series with it, so those rules look back 15 minutes.
  - name: provision-gpus
    rules:
      - alert: GpuLost
        expr: min by (cluster, node, gpu) (last_over_time(provision_gpu_up[15m])) == 0
        labels: {severity: critical, check: gpu_present}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} has fallen off the bus, or does not answer"
      - alert: GpuDriverFailed
        # A node with no GPU has no driver loaded either.
        expr: |
          max by (cluster, node, reason) (
            last_over_time(provision_node_driver_error{reason=~".*mismatch.*"}[15m])
            or last_over_time(provision_node_driver_error[15m])
              and on (cluster, node, job_id) last_over_time(provision_job_gpus[15m]) > 0
          )
        labels: {severity: critical, check: gpu_present}
        annotations:
          summary: "The driver on {{ $labels.node }} does not load: {{ $labels.reason }}"
      - alert: GpuMissing
        expr: |
          max by (cluster, node) (
            last_over_time(provision_job_gpus[15m]) - last_over_time(provision_job_visible_gpus[15m])
          ) > 0
        labels: {severity: critical, check: gpu_present}
        annotations:
          summary: "The driver on {{ $labels.node }} does not show {{ $value }} of a job's GPUs"
      - alert: GpuUncorrectedEcc
        expr: max by (cluster, node, gpu) (last_over_time(provision_gpu_ecc_uncorrected_errors_total[15m])) > 0
        labels: {severity: critical, check: gpu_ecc}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} has had {{ $value }} uncorrected ECC errors"
      - alert: GpuRowRemapFailed
        expr: max by (cluster, node, gpu) (last_over_time(provision_gpu_remap_failed[15m])) > 0
        labels: {severity: critical, check: gpu_row_remap}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} has a memory row that could not be remapped"
      - alert: GpuRowRemapPending
        expr: max by (cluster, node, gpu) (provision_gpu_remap_pending) > 0
        labels: {severity: warning, check: gpu_row_remap}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} needs a reset to remap a memory row"
      - alert: GpuHardwareSlowdown
        expr: max by (cluster, node, gpu) (provision_gpu_throttled{reason=~"hardware|thermal|power_brake"}) > 0
        labels: {severity: warning, check: gpu_slowdown}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is slowed by its hardware"
      - alert: GpuTooHot
        expr: |
          max by (cluster, node, gpu) (
            provision_gpu_temperature_celsius >= (provision_gpu_slowdown_temperature_celsius > 0)
          )
        labels: {severity: critical, check: gpu_temperature}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is at {{ $value }} C, where it slows itself"
      - alert: GpuNearlyTooHot
        expr: |
          max by (cluster, node, gpu) (
            provision_gpu_temperature_celsius < provision_gpu_slowdown_temperature_celsius
            and provision_gpu_temperature_celsius >= provision_gpu_slowdown_temperature_celsius - 3
          )
        labels: {severity: warning, check: gpu_temperature}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is at {{ $value }} C, close to its limit"
      # An idle card narrows its link, and the width is read less often than the load.
      - alert: GpuPcieNarrow
        expr: |
          min by (cluster, node, gpu) (
            (provision_gpu_pcie_link_width > 0) < provision_gpu_pcie_max_link_width
            and provision_gpu_utilization_ratio >= 0.3
          )
        for: 2m
        labels: {severity: warning, check: gpu_pcie}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is busy on only {{ $value }} PCIe lanes"
      # These counters survive from long ago, so only their rise counts.
      - alert: GpuPcieReplays
        expr: |
          max by (cluster, node, gpu) (
            provision_gpu_pcie_replays_total - min_over_time(provision_gpu_pcie_replays_total[1h])
          ) >= 100
        labels: {severity: warning, check: gpu_pcie}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} replayed {{ $value }} PCIe packets in an hour"
      - alert: GpuNvlinkErrors
        expr: |
          max by (cluster, node, gpu) (
            provision_gpu_nvlink_errors_total - min_over_time(provision_gpu_nvlink_errors_total[1h])
          ) > 0
        labels: {severity: warning, check: gpu_nvlink}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} had {{ $value }} NVLink errors in an hour"
      # An Xid's series begins at 1, which `increase` would miss.
      - alert: GpuXidCritical
        expr: |
          max by (cluster, node, gpu, xid) (
            last_over_time(provision_gpu_xid_errors_total{xid=~"48|64|74|79|95|119|120|140"}[15m])
          ) > 0
        labels: {severity: critical, check: gpu_xid}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} reported Xid {{ $labels.xid }}"
      - alert: GpuXidWarning
        expr: |
          max by (cluster, node, gpu, xid) (
            last_over_time(provision_gpu_xid_errors_total{xid=~"62|63|92|94"}[15m])
          ) > 0
        labels: {severity: warning, check: gpu_xid}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} reported Xid {{ $labels.xid }}"

  # Durations are the agent's own, not the server's, so readings that stop arriving cannot add to them.
  - name: provision-jobs
    rules:
      # These point to the program, so the alert names no node.
      - alert: JobXid
        expr: |
          max by (cluster, job_id, xid) (
            last_over_time(provision_gpu_xid_errors_total{xid=~"13|31|43", job_id!=""}[15m])
          ) > 0
        labels: {severity: warning, check: job_xid}
        annotations:
          summary: "Job {{ $labels.job_id }} caused Xid {{ $labels.xid }}, which points to its own code"
      - alert: JobGpuNeverUsed
        expr: |
          min by (cluster, job_id) (provision_gpu_idle_seconds{job_id!=""}) >= 900
          and max by (cluster, job_id) (provision_job_gpu_used) == 0
        labels: {severity: critical, check: job_gpu_idle}
        annotations:
          summary: "Job {{ $labels.job_id }} has not used a GPU in {{ $value | humanizeDuration }}"
      # A job that reports steps is left to JobStalled, which knows how long its pauses are.
      - alert: JobGpuIdle
        expr: |
          min by (cluster, job_id) (provision_gpu_idle_seconds{job_id!=""}) >= 900
          and max by (cluster, job_id) (provision_job_gpu_used) == 1
          unless on (cluster, job_id) provision_training_silence_seconds
        labels: {severity: warning, check: job_gpu_idle}
        annotations:
          summary: "The GPUs of job {{ $labels.job_id }} have been idle for {{ $value | humanizeDuration }}"
      - alert: JobStalled
        expr: |
          min by (cluster, job_id) (provision_training_silence_seconds)
            > clamp_min(3 * max by (cluster, job_id) (provision_training_longest_pause_seconds), 900)
          and min by (cluster, job_id) (provision_gpu_idle_seconds) >= 900
        labels: {severity: critical, check: job_stalled}
        annotations:
          summary: "Job {{ $labels.job_id }} has reported no step for {{ $value | humanizeDuration }}"
      - alert: JobDiverged
        expr: max by (cluster, job_id) (provision_training_diverged) == 1
        labels: {severity: critical, check: job_loss}
        annotations:
          summary: "The loss of job {{ $labels.job_id }} is no longer a number"
      - alert: JobMemoryNearLimit
        expr: |
          max by (cluster, job_id) (provision_job_memory_used_bytes / (provision_job_memory_limit_bytes > 0))
            >= 0.9
        labels: {severity: warning, check: job_memory}
        annotations:
          summary: "Job {{ $labels.job_id }} uses {{ $value | humanizePercentage }} of its memory"
      # An estimate is not exact, and the first ones are wild.
      - alert: JobWillNotFinish
        expr: |
          max by (cluster, job_id) (
            provision_training_remaining_seconds > 1.1 * (
              provision_job_start_timestamp_seconds + provision_job_time_limit_seconds
              - provision_agent_heartbeat_timestamp_seconds
            )
          )
        for: 10m
        labels: {severity: warning, check: job_time}
        annotations:
          summary: "Job {{ $labels.job_id }} needs {{ $value | humanizeDuration }} more, and has less left"
      # A job's checks are written only while it runs and the laptop is awake.
      # `for` gives a laptop that has just woken the time to catch up.
      - alert: JobAgentSilent
        expr: |
          time() - max by (cluster, job_id) (
            last_over_time(provision_agent_heartbeat_timestamp_seconds{job_id!=""}[6h])
          ) > 600
          and on (cluster, job_id) time() - timestamp(provision_health_status{check="job_agent"}) < 180
          and on (cluster) provision_health_status{check="reachable"} == 0
        for: 5m
        labels: {severity: warning, check: job_agent}
        annotations:
          summary: "Job {{ $labels.job_id }} runs, but has sent nothing for {{ $value | humanizeDuration }}"

  # What `provision health` found. It covers what no agent can see: the scheduler, quotas, the environment.
  - name: provision-health
    rules:
      - alert: HealthCheckCritical
        expr: provision_health_status == 2
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.check }} check is critical on {{ $labels.cluster }}: run provision health"
      - alert: HealthCheckWarning
        expr: provision_health_status == 1
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.check }} check warns on {{ $labels.cluster }}: run provision health"
