groups:
  - name: driftwhy-health
    rules:
      # Such a stream opens no incident, so without this alert it would pass for a calm one.
      # Records that are passed over on purpose, such as responses, count for neither side.
      - alert: DriftwhyBadRecords
        expr: |
          sum by (stream) (increase(driftwhy_images_total{outcome="invalid"}[10m]))
          / sum by (stream) (increase(driftwhy_images_total{outcome=~"invalid|observed"}[10m]))
          > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhybadrecords
          page: &page >-
            {{ with printf "last_over_time(driftwhy_page_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ end }}
          summary: "{{ $value | humanizePercentage }} of the records on {{ $labels.stream }} are unusable"
          description: >-
            Drift in them goes unseen. The log names each record's fault, and `driftwhy peek` names
            the setting to change.

      # A stream without images opens no incident either. A busy one is missed sooner.
      - alert: DriftwhySilent
        expr: |
          sum by (stream) (increase(driftwhy_images_total{outcome="observed"}[10m])) == 0
          and on (stream) (
            increase(driftwhy_images_total{outcome="observed"}[2h]) >= 600
            or (increase(driftwhy_images_total{outcome="observed"}[1h]) == 0
                and driftwhy_images_total offset 1h)
          )
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhysilent
          page: *page
          summary: No images are arriving on {{ $labels.stream }}
          description: Its last state stands, and says nothing of the present.

      - alert: DriftwhyKeySilent
        expr: max by (stream, key) (driftwhy_key_silent == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhykeysilent
          page: *page
          summary: "{{ $labels.key }} has stopped sending on {{ $labels.stream }}"

      - alert: DriftwhyFrozen
        expr: max by (stream, key) (driftwhy_key_frozen == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhyfrozen
          page: *page
          summary: The picture{{ with $labels.key }} of {{ . }}{{ end }} on {{ $labels.stream }} is frozen
          description: It is stuck, covered, or looking at a scene in which nothing moves.

      # The second line is for a monitor that never started, and so has no stream.
      - alert: DriftwhyDown
        expr: |
          max by (stream) (last_over_time(driftwhy_baseline_info[1d])) unless on (stream) driftwhy_baseline_info
          or (max by (job) (up{job=~".*driftwhy.*"}) == 0 unless on (job) last_over_time(driftwhy_kafka_up[1d]))
        for: 5m
        labels:
          severity: critical
        annotations:
          runbook: docs/runbook.md#driftwhydown
          page: *page
          summary: The monitor of {{ or $labels.stream $labels.job }} does not answer

      - alert: DriftwhyKafkaDown
        expr: min by (stream) (driftwhy_kafka_up) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhykafkadown
          page: *page
          summary: The monitor of {{ $labels.stream }} cannot reach Kafka

      - alert: DriftwhyLagging
        expr: max by (stream, topic) (driftwhy_consumer_lag_records) > 1000
        for: 15m
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhylagging
          page: *page
          summary: The monitor of {{ $labels.stream }} is {{ $value | humanize }} records behind on {{ $labels.topic }}

      - alert: DriftwhyOtherModel
        expr: max by (stream) (delta(driftwhy_images_total{outcome="other_model"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhyothermodel
          page: *page
          summary: Records on {{ $labels.stream }} are from another model than the baseline's

      # The count usually rises before the first scrape, where increase() would miss it.
      - alert: DriftwhyRecordsExpired
        expr: |
          max by (stream) (
            driftwhy_expired_records_total > 0
            unless driftwhy_expired_records_total == driftwhy_expired_records_total offset 30m
          )
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhyrecordsexpired
          page: *page
          summary: Kafka deleted {{ $value | humanize }} records of {{ $labels.stream }} before they were read

      - alert: DriftwhyStoreFailing
        expr: min by (stream) (driftwhy_store_up) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhystorefailing
          page: *page
          summary: The monitor of {{ $labels.stream }} cannot write its state

      - alert: DriftwhyWebhookFailing
        expr: max by (stream) (driftwhy_webhook_pending) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          runbook: docs/runbook.md#driftwhywebhookfailing
          page: *page
          summary: Events of {{ $labels.stream }} are not reaching the webhook
