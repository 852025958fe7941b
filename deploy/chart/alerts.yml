# An alert keeps the labels of its target, such as `namespace`, by which Alertmanager routes and
# inhibits it. Each `without` lists the labels that change when a pod is replaced, since those would
# page again. In the annotations, $on selects the series of the alert's own target.
groups:
  - name: driftwhy
    rules:
      # Alertmanager identifies an alert by its labels, so a new explanation in a label would page
      # again. The explanation is therefore in the annotations. A change of annotations sends no
      # notification, so the alert waits for the first verdict, or for ten minutes without one.
      # A rise in severity is a second alert, which inhibits the first: see alertmanager.yml.
      # The last clause keeps the alert firing while driftwhy restarts. Without it, each restart
      # would resolve the alert and then page again.
      - alert: DriftwhyDrift
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name) (
            driftwhy_severity == 1 and ignoring (severity, verdict, incident) (
              driftwhy_verdict{verdict!="pending"} == 1
              or (driftwhy_incident_info and driftwhy_incident_info offset 10m)
            )
          )
          or (
            max without (alertname, alertstate) (ALERTS{alertname="DriftwhyDrift", alertstate="firing"})
            and ignoring (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, key, severity)
            last_over_time(driftwhy_incident_open[10m]) == 1
            unless ignoring (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name, key, severity)
            driftwhy_incident_open
          )
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhydrift
          page: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_page_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ end }}
            {{- with printf "driftwhy_incident_info{%skey=%q}" $on $labels.key | query }}?incident={{ . | first | label "incident" }}{{ end }}
          summary: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            Drift on {{ $labels.stream }}{{ with $labels.key }}, key {{ . }}{{ end }}:
            {{ with printf "driftwhy_rule_info{%skey=%q,rank='1'}" $on $labels.key | query -}}
            {{ . | first | label "rule" }}
            {{- else -}}
            {{ if printf "driftwhy_verdict{%s}" $on | query }}cause unknown{{ else }}see the last notification{{ end }}
            {{- end }}
            {{- with printf "driftwhy_severity_info{%skey=%q}" $on $labels.key | query }}. {{ . | first | label "reason" }}{{ end }}
          description: |-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{- $on = printf "%skey=%q" $on $labels.key -}}
            {{- with printf "round(driftwhy_incident_drifted_ratio{%s}, 0.01)" $on | query -}}
            {{ $share := . | first | value }}{{ if gt $share 0.995 }}All or nearly all{{ else if lt $share 0.005 }}Under 1%{{ else }}About {{ $share | humanizePercentage }}{{ end }} of {{ if $labels.key }}this key's{{ else }}the{{ end }} images have drifted
            {{- else -}}
            Prometheus cannot reach driftwhy. The incident was still open when it last could
            {{- end }}
            {{- with printf "driftwhy_incident_start_timestamp_seconds{%s}" $on | query }} since {{ (. | first | value | toTime).Format "2006-01-02 15:04 MST" }}
            {{- end }}.
            {{- with printf "driftwhy_verdict{%s}" $on | query }}
            {{- $verdict := . | first | label "verdict" }}
            The verdict is "{{ $verdict }}":
            {{- if eq $verdict "explained" }} the rules below account for the drift.
            {{- else if eq $verdict "tentative" }} the rules below are a lead, and may not be the cause.
            {{- else if eq $verdict "unexplained" }} no rule fits the drift, so look at the pictures on the incident page.
            {{- else }} too few images have arrived to judge the cause.
            {{- end }}
            {{- end }}
            {{- with printf "driftwhy_incident_info{%s}" $on | query }}
            The incident's id is {{ . | first | label "incident" }}.
            {{- end }}
            {{- if printf "driftwhy_incident_kind{%s,kind='mix'}" $on | query }}
            This incident is a mix: the reference has images like these, but the stream has more of them.
            {{- end }}
            {{- if printf "driftwhy_class_mix{%s}" $on | query }}
            Only the shares of the predicted classes have changed.
            {{- end }}
            {{- $stream := printf "_accuracy_ratio{%s,window='stream'}, 0.001)" $on }}
            {{- $reference := printf "round(driftwhy_estimated_accuracy_ratio{%s,window='reference'}, 0.001)" $on | query }}
            {{- $measured := printf "round(driftwhy_measured%s" $stream | query }}
            {{- $estimated := printf "round(driftwhy_estimated%s" $stream | query }}
            {{- $bounds := printf "sort(round(driftwhy_estimated_accuracy_bound_ratio{%s}, 0.01))" $on | query }}
            {{- if $measured }}
            The classifier's accuracy is measured at {{ $measured | first | value | humanizePercentage }}.
            {{- else if $estimated }}
            The classifier's accuracy is estimated at {{ $estimated | first | value | humanizePercentage }}
            {{- with $bounds }}, and is between {{ index . 0 | value | humanizePercentage }} and {{ index . 1 | value | humanizePercentage }}{{ end }}.
            {{- else if $bounds }}
            The classifier's accuracy cannot be estimated without labels.
            {{- with printf "round(driftwhy_accuracy_unknown_ratio{%s}, 0.01) > 0" $on | query }} {{ . | first | value | humanizePercentage }} of the images are unlike the reference.{{ end }}
            {{- end }}
            {{- with $reference }} Accuracy was {{ . | first | value | humanizePercentage }} on the reference.{{ end }}
            {{- range printf "driftwhy_fault_info{%s}" $on | query | sortByLabel "antecedent" }}
            The images look as if they have the fault "{{ .Labels.antecedent }}". {{ .Labels.advice }}
            {{- with printf "round(100 * driftwhy_fault_rehearsed_loss_ratio{%s,antecedent=%q}) > 0" $on .Labels.antecedent | query }} When this fault was rehearsed, it cost about {{ . | first | value }} points of accuracy.{{ end }}
            {{- end }}
            {{- range printf "driftwhy_rule_info{%s}" $on | query | sortByLabel "rank" }}
            Rule {{ .Labels.rank }}: {{ .Labels.rule }}
            {{- end }}
            {{- range printf "sort(driftwhy_antecedent_rank{%s,rulebook='drift'} <= 5)" $on | query }}
            {{- $frequency := printf "driftwhy_antecedent_frequency_ratio{%s,rulebook='drift',antecedent=%q,window=" $on .Labels.antecedent }}
            Suspect {{ .Value }}: {{ .Labels.antecedent }}
            {{- with printf "round(%s'stream'}, 0.001)" $frequency | query }}, in rules that match {{ . | first | value | humanizePercentage }} of the stream{{ end }}
            {{- with printf "round(%s'reference'}, 0.001)" $frequency | query }} and {{ . | first | value | humanizePercentage }} of the reference{{ end }}
            {{- end }}

      # As above, the second clause keeps the alert firing while driftwhy restarts.
      - alert: DriftwhyLabelDrift
        expr: |
          max without (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
          (driftwhy_label_drift == 1)
          or (
            max without (alertname, alertstate, severity) (ALERTS{alertname="DriftwhyLabelDrift", alertstate="firing"})
            and ignoring (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
            last_over_time(driftwhy_label_drift[10m]) == 1
            unless ignoring (instance, pod, node, pod_template_hash, controller_revision_hash, kubernetes_pod_name)
            driftwhy_label_drift
          )
        labels:
          severity: warning
        annotations:
          runbook: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_runbook_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ else }}docs/runbook.md{{ end }}#driftwhylabeldrift
          page: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ with printf "last_over_time(driftwhy_page_info{%s}[1d])" $on | query }}{{ . | first | label "url" }}{{ end }}
          summary: The classifier on {{ $labels.stream }} is wrong more often than it used to be
          description: >-
            {{ $on := "" }}{{ range $name, $text := $labels }}{{ if not (eq $name "key" "severity" "topic") }}{{ $on = printf "%s%s=%q," $on $name $text }}{{ end }}{{ end -}}
            {{ $accuracy := printf "round(last_over_time(driftwhy_label_accuracy_ratio{%swindow=" $on -}}
            Accuracy on the latest labels is
            {{ with printf "%s'stream'}[10m]), 0.001)" $accuracy | query }}{{ . | first | value | humanizePercentage }}{{ end }},
            down from
            {{ with printf "%s'reference'}[10m]), 0.001)" $accuracy | query }}{{ . | first | value | humanizePercentage }}{{ end }}.
