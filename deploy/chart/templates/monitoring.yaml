{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "driftwhy.name" . }}
  labels:
    {{- include "driftwhy.monitoringLabels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "driftwhy.labels" . | nindent 6 }}
  endpoints: [{port: http, interval: 15s}]
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "driftwhy.name" . }}
  labels:
    {{- include "driftwhy.monitoringLabels" . | nindent 4 }}
spec:
  groups:
    {{- range list "alerts.yml" "health.yml" }}
    {{- (include "driftwhy.file" (dict "root" $ "name" .) | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "driftwhy.name" . }}-grafana
  labels:
    {{- include "driftwhy.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  driftwhy.json: {{ include "driftwhy.file" (dict "root" . "name" "dashboard.json") | quote }}
{{- end }}
