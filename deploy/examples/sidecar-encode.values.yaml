# The analyser for sidecar-encode.yaml.
image: your-registry/driftwhy
brokers: kafka:9092
baseline:
  volume: {persistentVolumeClaim: {claimName: driftwhy-baseline}}
topic: images
observationsTopic: images-observations
encoders: {replicas: 0}
