#!/bin/sh
# Sets the largest request from KServe's logger to the topic of kserve.yaml to 16 MiB. Knative's
# KafkaSink and Kafka each refuse more than 1 MiB by default. Run it again after upgrading Knative.
#
# Usage: kserve-limits.sh HOST:PORT, with kubectl and Kafka's own tools on the PATH.
set -eu
brokers=${1:?give the address of a Kafka broker}
limit=16777216

kafka-topics.sh --bootstrap-server "$brokers" --create --if-not-exists --topic inference-log
kafka-configs.sh --bootstrap-server "$brokers" --alter --topic inference-log \
    --add-config "max.message.bytes=$limit"

# All KafkaSinks of the cluster share this setting, and read it only when they start.
config=$(kubectl --namespace knative-eventing get configmap config-kafka-sink-data-plane --output json)
raised=$(printf '%s' "$config" | sed "s/max\.request\.size=[0-9]*/max.request.size=$limit/g")
printf '%s' "$raised" | grep -q "max.request.size=$limit" || {
    echo "add max.request.size=$limit to the ConfigMap config-kafka-sink-data-plane" >&2
    exit 1
}
printf '%s' "$raised" | kubectl replace --filename -
kubectl --namespace knative-eventing rollout restart deployment/kafka-sink-receiver
