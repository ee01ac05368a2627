global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: reelrank
    # /metrics needs a read key wherever keys are set. docker-compose.yml writes this file.
    authorization:
      credentials_file: metrics-key
    static_configs:
      - targets: ["api:8000"]
