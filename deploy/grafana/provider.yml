apiVersion: 1
providers:
  - name: reelrank
    type: file
    options: {path: /etc/grafana/dashboards}
