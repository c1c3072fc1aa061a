# In each case the trouble begins at the tenth minute, and the alert must fire exactly its `for` later.
# Other series show what must not fire.

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="skidway", instance="a"}', values: 1x9 0x50}
      - {series: 'up{job="skidway", instance="b"}', values: 1x9 0 1x49}
      - {series: 'up{job="other", instance="c"}', values: 0x60}
    alert_rule_test:
      - {alertname: SkidwayNodeDown, eval_time: 11m, exp_alerts: []}
      - alertname: SkidwayNodeDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: skidway, instance: a, severity: critical}
            exp_annotations:
              summary: "a does not answer."
              description: "Start the node, or decommission it if it is gone for good."

  - interval: 1m
    input_series:
      - {series: 'skidway_ready{instance="a"}', values: 1x9 0x50}
      - {series: 'skidway_ready{instance="b"}', values: 0x2 1x57}
    alert_rule_test:
      - {alertname: SkidwayNodeNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: SkidwayNodeNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a runs, but serves no clients."
              description: "It needs a majority of the voters. Read its log."

  - interval: 1m
    input_series:
      - {series: 'skidway_controller{cluster="main", instance="a"}', values: 1x4 0x55}
      - {series: 'skidway_controller{cluster="main", instance="b"}', values: 0x4 1x4 0x50}
    alert_rule_test:
      - {alertname: SkidwayNoController, eval_time: 10m, exp_alerts: []}
      - alertname: SkidwayNoController
        eval_time: 11m
        exp_alerts:
          - exp_labels: {cluster: main, severity: critical}
            exp_annotations:
              summary: "No node is the controller, so leaders cannot change."
              description: "Bring back a majority of the voters."

  - interval: 1m
    input_series:
      - {series: 'skidway_offline_partitions{cluster="main", instance="a"}', values: 0x9 2x50}
      - {series: 'skidway_offline_partitions{cluster="main", instance="b"}', values: 0x9 2x50}
    alert_rule_test:
      - {alertname: SkidwayPartitionsOffline, eval_time: 10m, exp_alerts: []}
      - alertname: SkidwayPartitionsOffline
        eval_time: 11m
        exp_alerts:
          - exp_labels: {cluster: main, severity: critical}
            exp_annotations:
              summary: "2 partitions have no leader."
              description: "`skidway cluster health` names them and their replicas."

  - interval: 1m
    input_series:
      - {series: 'skidway_under_min_isr_partitions{cluster="main", instance="a"}', values: 0x9 2x50}
      - {series: 'skidway_under_min_isr_partitions{cluster="main", instance="b"}', values: 0x9 1x50}
    alert_rule_test:
      - {alertname: SkidwayPartitionsUnderMinIsr, eval_time: 10m, exp_alerts: []}
      - alertname: SkidwayPartitionsUnderMinIsr
        eval_time: 11m
        exp_alerts:
          - exp_labels: {cluster: main, severity: critical}
            exp_annotations:
              summary: "3 partitions refuse acks=all."
              description: "Bring a replica back. `skidway cluster health` names them."

  - interval: 1m
    input_series:
      - {series: 'skidway_under_replicated_partitions{cluster="main", instance="a"}', values: 4x4 0x4 4x50}
    alert_rule_test:
      - {alertname: SkidwayPartitionsUnderReplicated, eval_time: 19m, exp_alerts: []}
      - alertname: SkidwayPartitionsUnderReplicated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {cluster: main, severity: warning}
            exp_annotations:
              summary: "4 partitions have a replica out of sync."
              description: "Stop no other node until it is back. `skidway cluster health` names it."

  - interval: 1m
    input_series:
      - {series: 'skidway_isr_shrinks_total{instance="a"}', values: 0x9 50+50x50}
      - {series: 'skidway_leaders{instance="a"}', values: 10x60}
      - {series: 'skidway_isr_shrinks_total{instance="b"}', values: 0x9 100x50}
      - {series: 'skidway_leaders{instance="b"}', values: 100x60}
    alert_rule_test:
      - {alertname: SkidwayIsrFlapping, eval_time: 14m, exp_alerts: []}
      - alertname: SkidwayIsrFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "Replicas keep falling out of sync with a."
              description: "Look for a slow disk or network on its followers."

  - interval: 1m
    input_series:
      - {series: 'skidway_disk_free_bytes{instance="a"}', values: 500x9 99x50}
      - {series: 'skidway_disk_floor_bytes{instance="a"}', values: 100x60}
    alert_rule_test:
      - {alertname: SkidwayDiskFull, eval_time: 10m, exp_alerts: []}
      - alertname: SkidwayDiskFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a refuses records, as its disk is full."
              description: "Delete or trim topics, or add space."

  - interval: 1m
    input_series:
      - {series: 'skidway_disk_free_bytes{instance="a"}', values: 900x9 200-2x50}
      - {series: 'skidway_disk_size_bytes{instance="a"}', values: 1000x60}
      - {series: 'skidway_disk_floor_bytes{instance="a"}', values: 10x60}
      - {series: 'skidway_disk_free_bytes{instance="b"}', values: 200x60}
      - {series: 'skidway_disk_size_bytes{instance="b"}', values: 1000x60}
      - {series: 'skidway_disk_floor_bytes{instance="b"}', values: 10x60}
    alert_rule_test:
      - {alertname: SkidwayDiskFilling, eval_time: 24m, exp_alerts: []}
      - alertname: SkidwayDiskFilling
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "The disk of a will be full within six hours."
              description: "Lower retention, or add space."

  - interval: 1m
    input_series:
      - {series: 'skidway_log_flush_duration_seconds_bucket{instance="a", le="1"}', values: 0+60x9 540x50}
      - {series: 'skidway_log_flush_duration_seconds_bucket{instance="a", le="2.5"}', values: 0+60x60}
      - {series: 'skidway_log_flush_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+60x60}
    alert_rule_test:
      - {alertname: SkidwayDiskSlow, eval_time: 19m, exp_alerts: []}
      - alertname: SkidwayDiskSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "An fsync on a often takes over a second."
              description: "Commits wait for it. Look at what else uses the disk."

  - interval: 1m
    input_series:
      - {series: 'skidway_oldest_transaction_seconds{cluster="main", instance="a"}', values: 360+60x60}
    alert_rule_test:
      - {alertname: SkidwayTransactionOpen, eval_time: 10m, exp_alerts: []}
      - alertname: SkidwayTransactionOpen
        eval_time: 11m
        exp_alerts:
          - exp_labels: {cluster: main, severity: warning}
            exp_annotations:
              summary: "A transaction has been open for over 15 minutes."
              description: "It holds back read_committed consumers. See `skidway txn list --state Ongoing`."

  - interval: 1m
    input_series:
      - {series: 'skidway_consumergroup_lag_seconds{cluster="main", consumergroup="billing"}', values: 1x9 600x50}
      - {series: 'kafka_consumergroup_members{cluster="main", consumergroup="billing"}', values: 2x60}
      - {series: 'skidway_consumergroup_lag_seconds{cluster="main", consumergroup="retired"}', values: 9000x60}
      - {series: 'kafka_consumergroup_members{cluster="main", consumergroup="retired"}', values: 0x60}
    alert_rule_test:
      - {alertname: SkidwayGroupLagging, eval_time: 19m, exp_alerts: []}
      - alertname: SkidwayGroupLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {cluster: main, consumergroup: billing, severity: warning}
            exp_annotations:
              summary: "Group billing is over five minutes behind."
              description: "`skidway group describe` shows which partitions and members."

  - interval: 1m
    input_series:
      - {series: 'skidway_job_failed{cluster="main", name="totals", instance="a"}', values: 0x9 1x50}
      - {series: 'skidway_job_failed{cluster="main", name="totals", instance="b"}', values: 0x9 1x50}
    alert_rule_test:
      - {alertname: SkidwayJobFailed, eval_time: 10m, exp_alerts: []}
      - alertname: SkidwayJobFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {cluster: main, name: totals, severity: critical}
            exp_annotations:
              summary: "Job totals has failed."
              description: "`skidway job describe` gives the cause. It stays failed until it is resumed."

  - interval: 1m
    input_series:
      - {series: 'skidway_job_restarts_total{cluster="main", name="totals"}', values: 0x9 10+10x50}
      - {series: 'skidway_job_restarts_total{cluster="main", name="calm"}', values: 0x9 2x50}
    alert_rule_test:
      - {alertname: SkidwayJobRestarting, eval_time: 14m, exp_alerts: []}
      - alertname: SkidwayJobRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {cluster: main, name: totals, severity: warning}
            exp_annotations:
              summary: "Job totals keeps restarting."
              description: "`skidway job describe` gives the last cause."

  - interval: 1m
    input_series:
      - {series: 'skidway_job_lag{cluster="main", name="totals"}', values: 2000x9 9000x50}
      - {series: 'skidway_job_records_in_total{cluster="main", name="totals"}', values: 0+600x60}
      - {series: 'skidway_job_running{cluster="main", name="totals"}', values: 1x60}
      - {series: 'skidway_job_lag{cluster="main", name="stopped"}', values: 9000x60}
      - {series: 'skidway_job_records_in_total{cluster="main", name="stopped"}', values: 5x60}
      - {series: 'skidway_job_running{cluster="main", name="stopped"}', values: 0x60}
    alert_rule_test:
      - {alertname: SkidwayJobLagging, eval_time: 19m, exp_alerts: []}
      - alertname: SkidwayJobLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {cluster: main, name: totals, severity: warning}
            exp_annotations:
              summary: "Job totals has over five minutes of work waiting."
              description: "`skidway job why` says what holds it back."
