# Required: the image that you built from deploy/Dockerfile, Kafka, and the topic of images.
image: ""
imagePullSecrets: []
brokers: ""
topic: ""

# Required: any volume that holds the baseline, such as {persistentVolumeClaim: {claimName: models}},
# and the baseline's folder in it. Encoders on several nodes need a volume that they can all mount.
baseline:
  volume: {}
  path: ""

# Any other settings, as in the --config file: {payload: kserve, external_url: "https://..."}.
settings: {}

secrets:
  # A Secret whose keys are variables: DRIFTWHY_TOKEN, DRIFTWHY_SASL_PASSWORD, DRIFTWHY_WEBHOOK.
  variables: ""
  # A Secret whose keys appear as files in /secrets, for settings such as tls_ca: /secrets/ca.pem.
  files: ""

# With a topic here, encoders write observations to it, and the analyser runs no model.
observationsTopic: ""

analyser:
  # For a GPU, add limits: {nvidia.com/gpu: 1}, and use the CUDA image.
  resources:
    requests: {cpu: "2", memory: 2Gi}
    limits: {cpu: "2", memory: 4Gi}
  nodeSelector: {}
  tolerations: []

encoders:
  # Used with observationsTopic. 0 is for encoders that run as sidecars elsewhere.
  replicas: 2
  resources:
    requests: {cpu: "2", memory: 2Gi}
    limits: {cpu: "2", memory: 4Gi}
  nodeSelector: {}
  tolerations: []

state:
  size: 5Gi
  storageClass: ""

# These need the Prometheus Operator, and Grafana's dashboard sidecar. The rules and the dashboard
# cover all streams, so turn them on in one release only.
monitoring:
  serviceMonitor: false
  rules: false
  dashboard: false
  # What your Prometheus selects them by, such as {release: kube-prometheus-stack}.
  labels: {}
