# For the Compose file. To be told of alerts, add your Alertmanager under `alerting`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: streamid
    static_configs:
      - targets: ["streamid:10420"]
