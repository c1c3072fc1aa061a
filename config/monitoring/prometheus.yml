# Scrapes three nodes, and loads the alert rules. docs/monitoring.md lists the metrics.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: skidway
    static_configs: &nodes
      # A node answers only to the names that it advertises, to IP addresses, and to those in http.allowed.hosts.
      - targets: ["node1.example.com:9080", "node2.example.com:9080", "node3.example.com:9080"]
        labels:
          # Tells clusters apart, in the dashboard and in alerts.
          cluster: main

  # Any node answers for the whole cluster. All are asked, so that one may be down; queries take the max over them.
  - job_name: skidway-cluster
    metrics_path: /metrics/cluster
    static_configs: *nodes
