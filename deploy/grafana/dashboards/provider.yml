apiVersion: 1
providers:
  - name: streamid
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
