global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # Each replica's admin listener, and never the balancer.
  - job_name: toolward
    static_configs:
      - targets: ["gateway-1:8091", "gateway-2:8091"]
