"""Reading a time range of a topic, without joining a group or committing anything."""

import heapq
import math
import time
from collections.abc import Iterator
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from connectors.errors import InputError
from connectors.kafka import client
from connectors.payloads.raw import to_record
from connectors.record import Record

PATIENCE_S = 30


class TopicRange:
    """The records with `since` ≤ time < `until` that the topic held when this was created.

    It can be iterated more than once, and gives the same order each time.
    """

    def __init__(self, brokers: str, topic: str, since: float | None, until: float | None) -> None:
        self._brokers = brokers
        self._since_ms = round(since * 1000) if since else -math.inf
        self._until_ms = round(until * 1000) if until else math.inf
        with client.consumer(brokers) as consumer:
            found = client.partitions(consumer, topic)
            if not found:
                raise InputError(f"topic {topic} does not exist at {brokers}")
            # Producers' clocks can disagree, so a later offset may still hold an earlier time:
            # the range ends with the partition, and is filtered.
            self._ends = consumer.end_offsets(found, client.TIMEOUT_MS)
            self._starts = consumer.beginning_offsets(found, client.TIMEOUT_MS)
            if since:
                wanted = dict.fromkeys(found, self._since_ms)
                firsts = consumer.offsets_for_times(wanted, client.TIMEOUT_MS)
                self._starts = {p: first.offset for p, first in firsts.items() if first}

    def __iter__(self) -> Iterator[Record]:
        with client.consumer(self._brokers) as consumer:
            streams = [self._messages(consumer, partition) for partition in sorted(self._starts)]
            for message in heapq.merge(*streams, key=lambda message: message.timestamp):
                if self._since_ms <= message.timestamp < self._until_ms:
                    yield to_record(message)

    def _messages(self, consumer: KafkaConsumer, partition: TopicPartition) -> Iterator[Any]:
        offset, end = self._starts[partition], self._ends[partition]
        while offset < end:
            consumer.assign([partition])
            consumer.seek(partition, offset)
            deadline = time.monotonic() + PATIENCE_S
            messages: list[Any] = []
            # The position can move with no message, past transaction markers.
            while (position := consumer.position(partition, client.TIMEOUT_MS)) in (offset, None):
                if time.monotonic() > deadline:
                    raise InputError(f"Kafka at {self._brokers} stopped answering")
                messages += consumer.poll(500).get(partition, [])
            offset = position
            yield from (message for message in messages if message.offset < end)
