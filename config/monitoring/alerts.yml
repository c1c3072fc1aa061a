# Alert rules for the two scrape jobs in prometheus.yml. `promtool test rules alerts.test.yml` tests them.

groups:
  - name: skidway
    rules:
      - alert: SkidwayNodeDown
        expr: up{job="skidway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: "Start the node, or decommission it if it is gone for good."

      - alert: SkidwayNodeNotReady
        expr: skidway_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} runs, but serves no clients."
          description: "It needs a majority of the voters. Read its log."

      - alert: SkidwayNoController
        expr: max by (cluster) (skidway_controller) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node is the controller, so leaders cannot change."
          description: "Bring back a majority of the voters."

      - alert: SkidwayPartitionsOffline
        expr: max by (cluster) (skidway_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader."
          description: "`skidway cluster health` names them and their replicas."

      - alert: SkidwayPartitionsUnderMinIsr
        expr: sum by (cluster) (skidway_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions refuse acks=all."
          description: "Bring a replica back. `skidway cluster health` names them."

      - alert: SkidwayPartitionsUnderReplicated
        expr: sum by (cluster) (skidway_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync."
          description: "Stop no other node until it is back. `skidway cluster health` names it."

      - alert: SkidwayIsrFlapping
        expr: increase(skidway_isr_shrinks_total[15m]) > 3 * (skidway_leaders + 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Replicas keep falling out of sync with {{ $labels.instance }}."
          description: "Look for a slow disk or network on its followers."

      - alert: SkidwayDiskFull
        expr: skidway_disk_free_bytes < skidway_disk_floor_bytes
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses records, as its disk is full."
          description: "Delete or trim topics, or add space."

      - alert: SkidwayDiskFilling
        expr: |
          skidway_disk_free_bytes / skidway_disk_size_bytes < 0.25
          and predict_linear(skidway_disk_free_bytes[1h], 6 * 3600) < skidway_disk_floor_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full within six hours."
          description: "Lower retention, or add space."

      - alert: SkidwayDiskSlow
        expr: histogram_quantile(0.99, rate(skidway_log_flush_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An fsync on {{ $labels.instance }} often takes over a second."
          description: "Commits wait for it. Look at what else uses the disk."

      - alert: SkidwayTransactionOpen
        expr: max by (cluster) (skidway_oldest_transaction_seconds) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A transaction has been open for over 15 minutes."
          description: "It holds back read_committed consumers. See `skidway txn list --state Ongoing`."

      - alert: SkidwayGroupLagging
        expr: |
          max by (cluster, consumergroup) (skidway_consumergroup_lag_seconds{consumergroup!~"skidway-job-.*"}) > 300
          and max by (cluster, consumergroup) (kafka_consumergroup_members) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.consumergroup }} is over five minutes behind."
          description: "`skidway group describe` shows which partitions and members."

      - alert: SkidwayJobFailed
        expr: max by (cluster, name) (skidway_job_failed) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.name }} has failed."
          description: "`skidway job describe` gives the cause. It stays failed until it is resumed."

      - alert: SkidwayJobRestarting
        expr: sum by (cluster, name) (increase(skidway_job_restarts_total[15m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.name }} keeps restarting."
          description: "`skidway job describe` gives the last cause."

      - alert: SkidwayJobLagging
        expr: |
          max by (cluster, name) (skidway_job_lag)
          > 300 * sum by (cluster, name) (rate(skidway_job_records_in_total[5m])) + 1000
          and max by (cluster, name) (skidway_job_running) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.name }} has over five minutes of work waiting."
          description: "`skidway job why` says what holds it back."
