"""Connections to the brokers."""

import heapq
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from connectors.errors import InputError
from connectors.kafka.failures import ConnectionFailures
from connectors.limits import MAX_RECORD_BYTES

# For each topic and partition, the offset of the next message.
Offsets = dict[tuple[str, int], int]
Fetched = dict[TopicPartition, list[Any]]

TIMEOUT_MS = 10_000
RECONNECT_MS = 5000
# The client retries until its time is up, so a short try comes first: it is enough to be refused.
BOOTSTRAP_MS = (1500, 7000)

CONSUMER = {
    "enable_auto_commit": False,
    "auto_offset_reset": "earliest",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
    "fetch_max_wait_ms": 100,
    # A whole fetch at once, so that its partitions can be merged by time.
    "max_poll_records": 100_000,
    # A record that could not be received would stall its partition, instead of being refused.
    "receive_message_max_bytes": 2**31 - 1,
    # New partitions and dead members of a group are noticed within seconds.
    "metadata_max_age_ms": 30_000,
    "session_timeout_ms": 10_000,
}
PRODUCER = {"acks": "all", "max_block_ms": TIMEOUT_MS, "max_request_size": MAX_RECORD_BYTES}


@dataclass(frozen=True)
class Cluster:
    brokers: str
    # kafka-python's settings. They may hold a password.
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def consumer(self, group: str | None = None, **options: Any) -> KafkaConsumer:
        return self._connect(KafkaConsumer, CONSUMER | {"group_id": group, **options})

    def producer(self) -> KafkaProducer:
        return self._connect(KafkaProducer, PRODUCER)

    def partitions(self, consumer: KafkaConsumer, topics: Sequence[str]) -> list[TopicPartition]:
        """Return the partitions of topics that must all exist."""
        failures = ConnectionFailures()
        try:
            with failures.collected():
                found = partitions(consumer, topics)
        except KafkaError as error:
            raise InputError(
                f"Kafka at {self.brokers} answered, but the brokers that it lists did not; check "
                f"its advertised.listeners: {failures.last or error}"
            ) from None
        if missing := sorted(set(topics) - {partition.topic for partition in found}):
            raise MissingTopicError(
                f"topic {missing[0]} does not exist at {self.brokers}, or this user may not see it"
            )
        return found

    def poll(self, consumer: KafkaConsumer, wait_ms: int) -> Fetched:
        """The client retries a lost connection itself, but at some moments also raises it."""
        with self.naming_errors():
            try:
                return dict(consumer.poll(wait_ms))
            except KafkaError as error:
                if not error.retriable:
                    raise
        time.sleep(wait_ms / 1000)
        return {}

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Report what the client gives up on, such as a topic that this user may not read."""
        try:
            yield
        except KafkaError as error:
            raise InputError(f"cannot read from Kafka at {self.brokers}: {error}") from None

    def _connect(self, kind: Any, defaults: Mapping[str, Any]) -> Any:
        given = {name: value for name, value in self.options.items() if name in kind.DEFAULT_CONFIG}
        options: dict[str, Any] = {
            "bootstrap_servers": self.brokers.split(","),
            "client_id": "driftwhy",
        }
        options |= {"reconnect_backoff_max_ms": RECONNECT_MS}
        failures = ConnectionFailures()
        for timeout in BOOTSTRAP_MS:
            try:
                with failures.collected():
                    return kind(**{"bootstrap_timeout_ms": timeout, **options, **defaults, **given})
            except KafkaTimeoutError:
                if failures.refused:
                    break
            except (KafkaError, ValueError, TypeError, AssertionError) as error:
                raise InputError(f"cannot reach Kafka at {self.brokers}: {error}") from None
        raise InputError(f"cannot reach Kafka at {self.brokers}: {failures.explain(self.options)}")


class MissingTopicError(InputError):
    pass


def partitions(consumer: KafkaConsumer, topics: Sequence[str]) -> list[TopicPartition]:
    """Return the partitions of those topics that exist."""
    return sorted(
        TopicPartition(topic, number)
        for topic in set(topics)
        for number in consumer.partitions_for_topic(topic)
    )


def by_time(fetched: Fetched) -> list[Any]:
    return list(heapq.merge(*fetched.values(), key=lambda message: message.timestamp))
