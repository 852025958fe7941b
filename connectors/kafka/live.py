"""Following every partition of a topic."""

import heapq
import logging
import time
from collections.abc import Iterable

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from connectors.kafka import client
from connectors.payloads.raw import to_record
from connectors.record import Record

log = logging.getLogger(__name__)

POLL_MS = 250
COMMIT_EVERY_S = 5
LAST_COMMIT_MS = 3000


class LiveTopic:
    """Assigns itself every partition, since drift is a property of the whole stream.

    It starts where the group left off, or else at the end. Use it from one thread.
    """

    def __init__(self, brokers: str, topic: str, group: str, from_beginning: bool) -> None:
        self._consumer = client.consumer(brokers, group)
        self._topic = topic
        self._done: dict[TopicPartition, int] = {}
        self._committed_at = time.monotonic()
        found = client.partitions(self._consumer, topic)
        if not found:
            log.warning("topic %s does not exist at %s; waiting for it", topic, brokers)
        elif not from_beginning:
            for partition, end in self._consumer.end_offsets(found, client.TIMEOUT_MS).items():
                committed = self._consumer.committed(partition, timeout_ms=client.TIMEOUT_MS)
                self._done[partition] = end if committed is None else committed
        self._read = dict(self._done)
        self._assigned: list[TopicPartition] = []

    @property
    def consuming(self) -> bool:
        return bool(self._assigned)

    def poll(self) -> list[Record]:
        """Return the next records, merged by time, or none after a short wait."""
        self._assign()
        if not self._assigned:
            time.sleep(POLL_MS / 1000)
            return []
        if self._done and time.monotonic() - self._committed_at > COMMIT_EVERY_S:
            self._committed_at = time.monotonic()
            self._consumer.commit_async(self._offsets())
        fetched = self._consumer.poll(POLL_MS)
        self._read.update({partition: batch[-1].offset + 1 for partition, batch in fetched.items()})
        return [to_record(m) for m in heapq.merge(*fetched.values(), key=lambda m: m.timestamp)]

    def done(self, records: Iterable[Record]) -> None:
        """Mark records as handled, so that a later commit covers them."""
        for record in records:
            at = record.position
            self._done[TopicPartition(at.topic, at.partition)] = at.offset + 1

    def close(self) -> None:
        try:
            if self._done:
                self._consumer.commit(self._offsets(), timeout_ms=LAST_COMMIT_MS)
        except KafkaError as error:
            log.warning("could not commit the last offsets: %s", error)
        self._consumer.close(timeout_ms=LAST_COMMIT_MS)

    def _assign(self) -> None:
        """Take up partitions as they appear. A new one is read from its beginning."""
        found = client.partitions(self._consumer, self._topic)
        if len(found) <= len(self._assigned):
            return
        self._consumer.assign(found)
        for partition in found:
            if partition in self._read:
                self._consumer.seek(partition, self._read[partition])
            else:
                self._consumer.seek_to_beginning(partition)
        self._assigned = found
        log.info("reading %d partition(s) of %s", len(found), self._topic)

    def _offsets(self) -> dict[TopicPartition, OffsetAndMetadata]:
        return {partition: OffsetAndMetadata(at, "", -1) for partition, at in self._done.items()}
