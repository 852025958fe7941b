"""Following every partition of some topics."""

import heapq
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from connectors.kafka.client import TIMEOUT_MS, Cluster, Offsets
from connectors.kafka.pulse import PATIENCE_MS, Pulse

log = logging.getLogger(__name__)


class LiveTopics:
    """Assigns itself every partition, since drift is a property of the whole stream.

    It never joins the `group`, whose offsets only say where to start and report the lag. So a
    second reader takes nothing away from the first. Use it from one thread.

    Args:
        stored: Where to resume. Other topics start at the group's offsets, or else at the end.
    """

    def __init__(
        self,
        cluster: Cluster,
        topics: Sequence[str],
        group: str,
        from_beginning: bool,
        stored: Offsets,
    ) -> None:
        self._cluster, self._consumer = cluster, cluster.consumer(group)
        self.pulse = Pulse(cluster, topics)
        self.expired = 0  # messages that were deleted before they were read
        self._assigned: list[TopicPartition] = []
        resumed = {topic for topic, _ in stored}
        # A partition that appears later, and one at offset 0, is read from its beginning.
        self.start: Offsets = {(topic, 0): 0 for topic in topics}
        self.start |= {at: offset for at, offset in stored.items() if at[0] in topics}
        with cluster.naming_errors():
            for partition, end in self.pulse.ends.items():
                if partition.topic not in resumed and not from_beginning:
                    committed = self._consumer.committed(partition, timeout_ms=TIMEOUT_MS)
                    self.start[partition] = end if committed is None else committed
        self._read = dict(self.start)

    @property
    def consuming(self) -> bool:
        return bool(self._assigned) and self.pulse.up

    def messages(self, wait_ms: int) -> list[Any]:
        """Return the next messages, merged by time, or none after the wait."""
        if len(self.pulse.ends) > len(self._assigned):
            self._assign(sorted(self.pulse.ends))
        if not self._assigned:
            time.sleep(wait_ms / 1000)
            return []
        with self._cluster.naming_errors():
            fetched = self._consumer.poll(wait_ms)
        self._check({partition: batch[0].offset for partition, batch in fetched.items()})
        self._read.update({partition: batch[-1].offset + 1 for partition, batch in fetched.items()})
        return list(heapq.merge(*fetched.values(), key=lambda message: message.timestamp))

    def commit(self, offsets: Offsets, wait: bool = False) -> None:
        commit(self._consumer, offsets, wait)

    def close(self) -> None:
        self.pulse.close()
        self._consumer.close(timeout_ms=PATIENCE_MS)

    def _assign(self, found: list[TopicPartition]) -> None:
        self._consumer.assign(found)
        self._check({p: end for p, end in self.pulse.ends.items() if p not in self._assigned})
        for partition in found:
            if self._read.get(partition):
                self._consumer.seek(partition, self._read[partition])
            else:
                self._consumer.seek_to_beginning(partition)
        self._assigned = found
        topics = ", ".join(sorted({partition.topic for partition in found}))
        log.info("reading %d partition(s) of %s", len(found), topics)

    def _check(self, reached: Mapping[TopicPartition, int]) -> None:
        """Report where the client has to skip, which it would do without a word."""
        expected = {p: at for p in reached if (at := self._read.get(p)) and at != reached[p]}
        starts: dict[TopicPartition, int] = {}
        with suppress(KafkaError):  # A gap can also be a transaction's marker, or compaction.
            starts = expected and self._consumer.beginning_offsets(list(expected), PATIENCE_MS)
        for partition, start in starts.items():
            place = f"{partition.topic} partition {partition.partition}"
            if reached[partition] < expected[partition]:
                log.warning("%s was made anew or cut short; reading it from its beginning", place)
                self._read[partition] = 0
            elif (missed := min(start, reached[partition]) - expected[partition]) > 0:
                log.warning("%d records of %s expired unread; going on after them", missed, place)
                self.expired += missed
                self._read[partition] += missed


def commit(consumer: KafkaConsumer, offsets: Offsets, wait: bool) -> None:
    """Commit for the consumer's own partitions. A later commit makes up for a lost one."""
    own = {p: OffsetAndMetadata(offsets[p], "", -1) for p in consumer.assignment() if p in offsets}
    try:
        if own and wait:
            consumer.commit(own, timeout_ms=PATIENCE_MS)
        elif own:
            consumer.commit_async(own)
    except KafkaError as error:
        log.warning("could not commit the offsets: %s", error)
