# These alerts keep their target's labels in the way that alerts.yml describes.
groups:
  - name: driftwhy-health
    rules:
      # Unusable records open no incident, so without this alert their stream would look healthy.
      # Records that are filtered out on purpose, such as responses, are not part of the ratio.
      - alert: DriftwhyBadRecords
        expr: |
          sum without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, outcome)
          (increase(driftwhy_images_total{outcome="invalid"}[10m]))
          / sum without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, outcome)
          (increase(driftwhy_images_total{outcome=~"invalid|observed"}[10m]))
          > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhybadrecords
          page: &page >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_page_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ end }}
          summary: "{{ $value | humanizePercentage }} of the records on {{ $labels.stream }} are unusable"
          description: >-
            driftwhy cannot see a drift in records that it cannot read. Its log says what is wrong
            with them, and `driftwhy peek` names the setting to change.

      # A stream without images opens no incident either. The alert fires after ten minutes on a
      # busy stream, and after an hour on any other.
      - alert: DriftwhySilent
        expr: |
          sum without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, outcome)
          (increase(driftwhy_images_total{outcome="observed"}[10m])) == 0
          and ignoring (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, outcome) (
            increase(driftwhy_images_total{outcome="observed"}[2h]) >= 600
            or (increase(driftwhy_images_total{outcome="observed"}[1h]) == 0
                and driftwhy_images_total offset 1h)
          )
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhysilent
          page: *page
          summary: No images are arriving on {{ $labels.stream }}
          description: Until images arrive again, the drift metrics and the incident page are out of date.

      - alert: DriftwhyKeySilent
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
          (driftwhy_key_silent == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhykeysilent
          page: *page
          summary: The key {{ $labels.key }} has stopped sending images on {{ $labels.stream }}

      - alert: DriftwhyFrozen
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
          (driftwhy_key_frozen == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhyfrozen
          page: *page
          summary: The picture{{ with $labels.key }} from the key {{ . }}{{ end }} on {{ $labels.stream }} no longer changes
          description: The camera is stuck or covered, or nothing moves in its scene.

      # The second clause is for a driftwhy that never started, and so never gave a stream label.
      - alert: DriftwhyDown
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, version, model) (
            last_over_time(driftwhy_baseline_info[1d])
            unless ignoring (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, version, model)
            driftwhy_baseline_info
          )
          or (
            max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
            (up{job=~".*driftwhy.*"}) == 0
            unless ignoring (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, stream)
            last_over_time(driftwhy_kafka_up[1d])
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhydown
          page: *page
          summary: Prometheus cannot reach driftwhy, so {{ or $labels.stream $labels.job }} may not be watched for drift

      - alert: DriftwhyKafkaDown
        expr: |
          min without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
          (driftwhy_kafka_up) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhykafkadown
          page: *page
          summary: driftwhy cannot reach Kafka, so it is not reading {{ $labels.stream }}

      - alert: DriftwhyLagging
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
          (driftwhy_consumer_lag_records) > 1000
        for: 15m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhylagging
          page: *page
          summary: driftwhy is {{ $value | humanize }} records behind on the topic {{ $labels.topic }}, so alerts for {{ $labels.stream }} come late

      - alert: DriftwhyOtherModel
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, outcome)
          (delta(driftwhy_images_total{outcome="other_model"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhyothermodel
          page: *page
          summary: Records on {{ $labels.stream }} are left out, because their model is not the baseline's

      # The count usually rises before the first scrape, where increase() would miss it.
      - alert: DriftwhyRecordsExpired
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name) (
            driftwhy_expired_records_total > 0
            unless driftwhy_expired_records_total == driftwhy_expired_records_total offset 30m
          )
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhyrecordsexpired
          page: *page
          summary: Kafka deleted {{ $value | humanize }} records of {{ $labels.stream }} before driftwhy read them

      - alert: DriftwhyStoreFailing
        expr: |
          min without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
          (driftwhy_store_up) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhystorefailing
          page: *page
          summary: driftwhy cannot write to the state folder of {{ $labels.stream }}

      - alert: DriftwhyWebhookFailing
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
          (driftwhy_webhook_pending) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhywebhookfailing
          page: *page
          summary: driftwhy cannot deliver the events of {{ $labels.stream }} to the webhook

      # The range keeps the alert up if the process restarts again.
      - alert: DriftwhyStateLost
        expr: time() - max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name) (max_over_time(driftwhy_state_lost_timestamp_seconds[1h]) > 0) < 3600
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhystatelost
          page: *page
          summary: driftwhy has lost the state of {{ $labels.stream }}, and has forgotten its incidents

      # A refit can fail before the first scrape, where increase() would miss it.
      - alert: DriftwhyRefitFailing
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name) (
            driftwhy_refit_failures_total > 0
            unless driftwhy_refit_failures_total == driftwhy_refit_failures_total offset 30m
          )
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhyrefitfailing
          page: *page
          summary: driftwhy has failed to explain the drift on {{ $labels.stream }}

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
