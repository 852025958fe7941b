# promtool test rules deploy/prometheus/health.test.yml
rule_files: [health.yml]
evaluation_interval: 1m
tests:
  - name: fires on nothing but bad records, and resolves when good ones return
    interval: 1m
    input_series:
      - series: driftwhy_images_total{stream="gate", outcome="invalid"}
        values: 0+60x10 600x10
      - series: driftwhy_images_total{stream="gate", outcome="observed"}
        values: 0x10 60+60x10
      - series: driftwhy_images_total{stream="gate", outcome="filtered"}
        values: 0+600x21
    alert_rule_test:
      - {eval_time: 5m, alertname: DriftwhyBadRecords, exp_alerts: []}
      - eval_time: 6m
        alertname: DriftwhyBadRecords
        exp_alerts:
          - exp_labels: {stream: gate, severity: warning}
            exp_annotations:
              summary: 100% of the records on gate are unusable
              description: >-
                Drift in them goes unseen. The log names each record's fault, and `driftwhy peek`
                names the setting to change.
      - {eval_time: 17m, alertname: DriftwhyBadRecords, exp_alerts: []}

  - name: stays quiet on a few bad records, and on an idle stream
    interval: 1m
    input_series:
      - series: driftwhy_images_total{stream="busy", outcome="invalid"}
        values: 0+6x20
      - series: driftwhy_images_total{stream="busy", outcome="observed"}
        values: 0+54x20
      - series: driftwhy_images_total{stream="idle", outcome="invalid"}
        values: 3x20
      - series: driftwhy_images_total{stream="idle", outcome="observed"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 20m, alertname: DriftwhyBadRecords, exp_alerts: []}
