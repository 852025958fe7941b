{{- if and .Values.observationsTopic .Values.encoders.replicas }}
{{- $topic := include "driftwhy.text" .Values.observationsTopic }}
{{- $args := list "encode" "--to-topic" $topic "--group" (print "driftwhy-encode-" $topic) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "driftwhy.name" . }}-encoders
  labels:
    {{- include "driftwhy.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.encoders.replicas }}
  # An old encoder stops before a new one starts, which may need its GPU. Records wait in Kafka.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- include "driftwhy.pod" (dict "root" . "component" "encoder" "own" .Values.encoders "args" $args) | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "driftwhy.name" . }}-encoders
  labels:
    {{- include "driftwhy.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "driftwhy.labels" . | nindent 4 }}
    app.kubernetes.io/component: encoder
  ports: [{name: http, port: 9731, targetPort: http}]
{{- end }}
