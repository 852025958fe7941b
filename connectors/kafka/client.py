"""Connections to the brokers."""

from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from connectors.errors import InputError

TIMEOUT_MS = 10_000


def consumer(brokers: str, group: str | None = None) -> KafkaConsumer:
    return _connect(
        KafkaConsumer,
        brokers,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        allow_auto_create_topics=False,
        fetch_max_wait_ms=100,
        # A whole fetch at once, so that its partitions can be merged by time.
        max_poll_records=100_000,
    )


def producer(brokers: str) -> KafkaProducer:
    # The topic's own limit on a record's size is the one that should decide.
    return _connect(
        KafkaProducer, brokers, acks="all", max_block_ms=TIMEOUT_MS, max_request_size=64 << 20
    )


def partitions(client: KafkaConsumer, topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, number) for number in sorted(client.partitions_for_topic(topic))]


def _connect(kind: Any, brokers: str, **options: Any) -> Any:
    try:
        return kind(
            bootstrap_servers=brokers.split(","),
            client_id="driftwhy",
            bootstrap_timeout_ms=TIMEOUT_MS,
            **options,
        )
    except (KafkaError, ValueError) as error:
        raise InputError(f"cannot reach Kafka at {brokers}: {error}") from None
