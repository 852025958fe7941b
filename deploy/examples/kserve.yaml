# KServe's logger posts each request to Knative's KafkaSink, which puts it on the topic.
# To watch that topic, install the chart with kserve.values.yaml.
#
# Run kserve-limits.sh first. Without it, a request over 1 MiB never reaches the topic, and the only
# sign is a line in KServe's log. One 224×224 image as FP32 numbers in JSON takes 3 MB.
apiVersion: eventing.knative.dev/v1alpha1
kind: KafkaSink
metadata:
  name: inference-log
  namespace: default
spec:
  topic: inference-log
  bootstrapServers: ["kafka:9092"]
  contentMode: binary
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: classifier
  namespace: default
spec:
  predictor:
    logger:
      mode: request
      url: http://kafka-sink-ingress.knative-eventing.svc.cluster.local/default/inference-log
    model:
      modelFormat: {name: pytorch}
      storageUri: pvc://models/classifier
