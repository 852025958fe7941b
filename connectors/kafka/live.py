"""Following every partition of some topics."""

import heapq
import logging
import time
from collections.abc import Iterable, Sequence
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from connectors.kafka.client import TIMEOUT_MS, Cluster, partitions
from connectors.labels import Label, to_labels
from connectors.payloads.reader import Reader
from connectors.record import Position, Record

log = logging.getLogger(__name__)

POLL_MS = 250
LOOK_EVERY_S = 1
COMMIT_EVERY_S = 5
LAST_COMMIT_MS = 3000


class LiveMessages:
    """Assigns itself every partition, since drift is a property of the whole stream.

    It starts where the group left off, or else at the end. Use it from one thread.
    """

    def __init__(
        self, cluster: Cluster, topics: Sequence[str], group: str, from_beginning: bool
    ) -> None:
        self._consumer = cluster.consumer(group)
        self._cluster, self._topics = cluster, topics
        self._done: dict[TopicPartition, int] = {}
        self._committed_at = time.monotonic()
        self._look_at = 0.0
        with cluster.naming_errors():
            if not from_beginning and (found := partitions(self._consumer, topics)):
                for partition, end in self._consumer.end_offsets(found, TIMEOUT_MS).items():
                    committed = self._consumer.committed(partition, timeout_ms=TIMEOUT_MS)
                    self._done[partition] = end if committed is None else committed
        self._read = dict(self._done)
        self._assigned: list[TopicPartition] = []

    @property
    def consuming(self) -> bool:
        return bool(self._assigned)

    def messages(self, wait_ms: int = POLL_MS) -> list[Any]:
        """Return the next messages, merged by time, or none after the wait."""
        self._assign()
        if not self._assigned:
            time.sleep(wait_ms / 1000)
            return []
        if self._done and time.monotonic() - self._committed_at > COMMIT_EVERY_S:
            self._committed_at = time.monotonic()
            self._consumer.commit_async(self._offsets())
        with self._cluster.naming_errors():
            fetched = self._consumer.poll(wait_ms)
        self._read.update({partition: batch[-1].offset + 1 for partition, batch in fetched.items()})
        return list(heapq.merge(*fetched.values(), key=lambda message: message.timestamp))

    def resume_at(self, topic: str, partition: int, offset: int) -> None:
        """Let a later commit say that all before this offset is handled."""
        self._done[TopicPartition(topic, partition)] = offset

    def close(self) -> None:
        try:
            if self._done:
                self._consumer.commit(self._offsets(), timeout_ms=LAST_COMMIT_MS)
        except KafkaError as error:
            log.warning("could not commit the last offsets: %s", error)
        self._consumer.close(timeout_ms=LAST_COMMIT_MS)

    def _assign(self) -> None:
        """Take up partitions as they appear. A new one is read from its beginning."""
        if time.monotonic() < self._look_at:
            return
        try:
            found = partitions(self._consumer, self._topics)
        except KafkaError:
            return  # an outage, which the client logs
        finally:
            self._look_at = time.monotonic() + LOOK_EVERY_S
        if len(found) <= len(self._assigned):
            return
        self._consumer.assign(found)
        for partition in found:
            if partition in self._read:
                self._consumer.seek(partition, self._read[partition])
            else:
                self._consumer.seek_to_beginning(partition)
        self._assigned = found
        topics = ", ".join(sorted({partition.topic for partition in found}))
        log.info("reading %d partition(s) of %s", len(found), topics)

    def _offsets(self) -> dict[TopicPartition, OffsetAndMetadata]:
        return {partition: OffsetAndMetadata(at, "", -1) for partition, at in self._done.items()}


class LiveTopic(LiveMessages):
    """The messages as records, of which one message may hold several."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Sequence[str],
        reader: Reader,
        group: str,
        from_beginning: bool,
    ) -> None:
        super().__init__(cluster, topics, group, from_beginning)
        self._reader = reader
        self._unfinished: set[Position] = set()  # images that more of their message follows

    def poll(self) -> list[Record]:
        batches = [self._reader.read(message) for message in self.messages()]
        self._unfinished.update(record.position for batch in batches for record in batch[:-1])
        return [record for batch in batches for record in batch]

    def done(self, records: Iterable[Record]) -> None:
        """Mark records as handled, in the order in which they were polled."""
        for at in (record.position for record in records):
            self.resume_at(at.topic, at.partition, at.offset + (at not in self._unfinished))
            self._unfinished.discard(at)


class LiveLabels(LiveMessages):
    def poll(self) -> list[Label]:
        """Return the labels that have arrived, without holding up the images."""
        messages = self.messages(wait_ms=1)
        for message in messages:
            self.resume_at(message.topic, message.partition, message.offset + 1)
        return [label for message in messages for label in to_labels(message)]
