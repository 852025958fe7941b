{{- $args := list "run" "--state" "/state" }}
{{- with .Values.observationsTopic }}
{{- $args = concat $args (list "--encoded" "--topic" (include "driftwhy.text" .)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "driftwhy.name" . }}
  labels:
    {{- include "driftwhy.labels" . | nindent 4 }}
spec:
  replicas: 1
  # The old analyser has stopped before the new one starts.
  strategy: {type: Recreate}
  {{- include "driftwhy.pod" (dict "root" . "component" "analyser" "own" .Values.analyser "args" $args) | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "driftwhy.name" . }}
  labels:
    {{- include "driftwhy.labels" . | nindent 4 }}
spec:
  # The pod is not ready while Kafka is down, and the page must stay reachable then.
  publishNotReadyAddresses: true
  selector:
    {{- include "driftwhy.labels" . | nindent 4 }}
    app.kubernetes.io/component: analyser
  ports: [{name: http, port: 9731, targetPort: http}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "driftwhy.name" . }}-state
  labels:
    {{- include "driftwhy.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote .Values.state.size }}}}
  {{- with .Values.state.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
