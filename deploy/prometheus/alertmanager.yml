# Copy the inhibit rules into your Alertmanager's configuration. They keep an incident that has
# escalated from notifying at its earlier severities too.
route:
  receiver: nobody
  group_by: [alertname, stream, key, severity]
receivers:
  - name: nobody
inhibit_rules:
  - source_matchers: [alertname="DriftwhyDrift", severity="critical"]
    target_matchers: [alertname="DriftwhyDrift", severity=~"warning|info"]
    equal: [stream, key]
  - source_matchers: [alertname="DriftwhyDrift", severity="warning"]
    target_matchers: [alertname="DriftwhyDrift", severity="info"]
    equal: [stream, key]
