apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "driftwhy.name" . }}
  labels:
    {{- include "driftwhy.labels" . | nindent 4 }}
data:
  driftwhy.toml: {{ include "driftwhy.config" . | quote }}
