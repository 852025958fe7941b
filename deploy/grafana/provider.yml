apiVersion: 1
providers:
  - {name: driftwhy, type: file, options: {path: /etc/dashboards}}
