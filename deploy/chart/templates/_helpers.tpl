{{- define "driftwhy.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-driftwhy") (contains "driftwhy" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "driftwhy.labels" -}}
app.kubernetes.io/name: driftwhy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "driftwhy.config" -}}
{{- $topic := required "set topic" .Values.topic | toString -}}
{{- $own := dict "brokers" (required "set brokers" .Values.brokers) "topic" $topic "stream" $topic -}}
{{- merge (deepCopy .Values.settings) $own | toToml -}}
{{- end }}

{{/* A Deployment's selector and pod. Takes the root, the component, its values and its arguments. */}}
{{- define "driftwhy.pod" -}}
{{- $values := .root.Values -}}
{{- $name := include "driftwhy.name" .root -}}
selector:
  matchLabels:
    {{- include "driftwhy.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
template:
  metadata:
    labels:
      {{- include "driftwhy.labels" .root | nindent 6 }}
      app.kubernetes.io/component: {{ .component }}
    annotations:
      checksum/config: {{ include "driftwhy.config" .root | sha256sum | quote }}
  spec:
    automountServiceAccountToken: false
    enableServiceLinks: false
    imagePullSecrets: {{ toJson $values.imagePullSecrets }}
    nodeSelector: {{ toJson .own.nodeSelector }}
    tolerations: {{ toJson .own.tolerations }}
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      fsGroup: 10001
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: driftwhy
        image: {{ required "set image" $values.image | quote }}
        args: {{ toJson .args }}
        env:
          - {name: DRIFTWHY_BASELINE, value: {{ print "/baseline/" $values.baseline.path | quote }}}
          - {name: DRIFTWHY_CONFIG, value: /config/driftwhy.toml}
          - {name: DRIFTWHY_LISTEN, value: "0.0.0.0:9731"}
        {{- with $values.secrets.variables }}
        envFrom: [{secretRef: {name: {{ quote . }}}}]
        {{- end }}
        ports: [{name: http, containerPort: 9731}]
        # It answers once the model is loaded, which with a lens to download can take minutes.
        startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, failureThreshold: 120}
        livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
        readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
        resources: {{ toJson .own.resources }}
        securityContext:
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: baseline, mountPath: /baseline, readOnly: true}
          - {name: config, mountPath: /config, readOnly: true}
          - {name: tmp, mountPath: /tmp}
          {{- if $values.secrets.files }}
          - {name: secrets, mountPath: /secrets, readOnly: true}
          {{- end }}
          {{- if eq .component "analyser" }}
          - {name: state, mountPath: /state}
          {{- end }}
    volumes:
      {{- if not $values.baseline.volume }}{{ fail "set baseline.volume" }}{{ end }}
      - {{ merge (dict "name" "baseline") $values.baseline.volume | toJson }}
      - {name: config, configMap: {name: {{ $name }}}}
      - {name: tmp, emptyDir: {}}
      {{- with $values.secrets.files }}
      - {name: secrets, secret: {secretName: {{ quote . }}}}
      {{- end }}
      {{- if eq .component "analyser" }}
      - {name: state, persistentVolumeClaim: {claimName: {{ $name }}-state}}
      {{- end }}
{{- end }}
