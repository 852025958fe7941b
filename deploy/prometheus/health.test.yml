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

  - name: a busy stream is missed in ten minutes, and one of ten images an hour in an hour
    interval: 1m
    input_series:
      - series: driftwhy_images_total{stream="busy", outcome="observed"}
        values: 0+60x60 3600x200
      - series: driftwhy_images_total{stream="quiet", outcome="observed"}
        values: 0x29 5x29 10x200
    alert_rule_test:
      - {eval_time: 55m, alertname: DriftwhySilent, exp_alerts: []}
      - eval_time: 115m
        alertname: DriftwhySilent
        exp_alerts:
          - &busy
            exp_labels: {stream: busy, severity: warning}
            exp_annotations:
              summary: No images are arriving on busy
              description: &stands Its last state stands, and says nothing of the present.
      - {eval_time: 71m, alertname: DriftwhySilent, exp_alerts: [*busy]}
      - eval_time: 250m
        alertname: DriftwhySilent
        exp_alerts:
          - *busy
          - exp_labels: {stream: quiet, severity: warning}
            exp_annotations: {summary: No images are arriving on quiet, description: *stands}

  - name: silent and frozen keys
    interval: 1m
    input_series:
      - {series: 'driftwhy_key_silent{stream="gate", key="north"}', values: 1x10}
      - {series: 'driftwhy_key_frozen{stream="gate", key="south"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: DriftwhyFrozen, exp_alerts: []}
      - eval_time: 10m
        alertname: DriftwhyFrozen
        exp_alerts:
          - exp_labels: {stream: gate, key: south, severity: warning}
            exp_annotations:
              summary: The picture of south on gate is frozen
              description: It is stuck, covered, or looking at a scene in which nothing moves.
      - eval_time: 5m
        alertname: DriftwhyKeySilent
        exp_alerts:
          - exp_labels: {stream: gate, key: north, severity: warning}
            exp_annotations: {summary: north has stopped sending on gate}
