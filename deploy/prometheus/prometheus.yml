global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Berth serves its Tritons' series too.
  - job_name: berth
    static_configs:
      - targets: ["berth:8002"]
