groups:
  - name: driftwhy-health
    rules:
      # Unusable records open no incident, so without this alert their stream would look healthy.
      # Records that are filtered out on purpose, such as responses, are not part of the ratio.
      - alert: DriftwhyBadRecords
        expr: |
          sum by (stream) (increase(driftwhy_images_total{outcome="invalid"}[10m]))
          / sum by (stream) (increase(driftwhy_images_total{outcome=~"invalid|observed"}[10m]))
          > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhybadrecords
          page: &page >-
            {{ with printf "last_over_time(driftwhy_page_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ end }}
          summary: "{{ $value | humanizePercentage }} of the records on {{ $labels.stream }} are unusable"
          description: >-
            driftwhy cannot see a drift in records that it cannot read. Its log says what is wrong
            with them, and `driftwhy peek` names the setting to change.

      # A stream without images opens no incident either. The alert fires after ten minutes on a
      # busy stream, and after an hour on any other.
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
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhysilent
          page: *page
          summary: No images are arriving on {{ $labels.stream }}
          description: Until images arrive again, the drift metrics and the incident page are out of date.

      - alert: DriftwhyKeySilent
        expr: max by (stream, key) (driftwhy_key_silent == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhykeysilent
          page: *page
          summary: The key {{ $labels.key }} has stopped sending images on {{ $labels.stream }}

      - alert: DriftwhyFrozen
        expr: max by (stream, key) (driftwhy_key_frozen == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhyfrozen
          page: *page
          summary: The picture{{ with $labels.key }} from the key {{ . }}{{ end }} on {{ $labels.stream }} no longer changes
          description: The camera is stuck or covered, or nothing moves in its scene.

      # The second line is for a driftwhy that never started, and so never gave a stream label.
      - alert: DriftwhyDown
        expr: |
          max by (stream) (last_over_time(driftwhy_baseline_info[1d])) unless on (stream) driftwhy_baseline_info
          or (max by (job) (up{job=~".*driftwhy.*"}) == 0 unless on (job) last_over_time(driftwhy_kafka_up[1d]))
        for: 5m
        labels:
          severity: critical
        annotations:
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhydown
          page: *page
          summary: Prometheus cannot reach driftwhy, so {{ or $labels.stream $labels.job }} may not be watched for drift

      - alert: DriftwhyKafkaDown
        expr: min by (stream) (driftwhy_kafka_up) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhykafkadown
          page: *page
          summary: driftwhy cannot reach Kafka, so it is not reading {{ $labels.stream }}

      - alert: DriftwhyLagging
        expr: max by (stream, topic) (driftwhy_consumer_lag_records) > 1000
        for: 15m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhylagging
          page: *page
          summary: driftwhy is {{ $value | humanize }} records behind on the topic {{ $labels.topic }}, so alerts for {{ $labels.stream }} come late

      - alert: DriftwhyOtherModel
        expr: max by (stream) (delta(driftwhy_images_total{outcome="other_model"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhyothermodel
          page: *page
          summary: Records on {{ $labels.stream }} are left out, because their model is not the baseline's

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
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhyrecordsexpired
          page: *page
          summary: Kafka deleted {{ $value | humanize }} records of {{ $labels.stream }} before driftwhy read them

      - alert: DriftwhyStoreFailing
        expr: min by (stream) (driftwhy_store_up) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhystorefailing
          page: *page
          summary: driftwhy cannot write to the state folder of {{ $labels.stream }}

      - alert: DriftwhyWebhookFailing
        expr: max by (stream) (driftwhy_webhook_pending) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ with printf "last_over_time(driftwhy_runbook_info{stream=%q}[1d])" $labels.stream | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhywebhookfailing
          page: *page
          summary: driftwhy cannot deliver the events of {{ $labels.stream }} to the webhook

      - alert: DriftwhyLinksDown
        expr: |
          min without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
          (driftwhy_links_up) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhylinksdown
          page: *page
          summary: driftwhy cannot fetch the linked images of {{ $labels.stream }}, so the stream waits

      - alert: DriftwhyRegistryDown
        expr: |
          min without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
          (driftwhy_schema_registry_up) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhyregistrydown
          page: *page
          summary: driftwhy cannot fetch a schema from the registry, so {{ $labels.stream }} waits
