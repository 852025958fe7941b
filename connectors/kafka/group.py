"""Following this member's share of some topics, in a consumer group."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata
from kafka.errors import KafkaError

from connectors.kafka.client import TIMEOUT_MS, Cluster, Offsets
from connectors.kafka.live import commit
from connectors.kafka.pulse import PATIENCE_MS, Pulse

# A member that holds many unread messages polls rarely, and so delays a rebalance.
MAX_POLLED = 256


class SharedTopics:
    """A group without offsets starts at the end, or `from_beginning`. Use it from one thread."""

    def __init__(
        self, cluster: Cluster, topics: Sequence[str], group: str, from_beginning: bool
    ) -> None:
        self._cluster, self.pulse = cluster, Pulse(cluster, topics, group)
        self._seed(group, from_beginning)
        self._consumer = cluster.consumer(group, max_poll_records=MAX_POLLED)
        self._consumer.subscribe(list(topics))

    @property
    def consuming(self) -> bool:
        """A member without partitions is a spare, and counts as consuming."""
        return bool(self.pulse.ends) and self.pulse.up

    @property
    def lag(self) -> dict[str, int]:
        """The whole group's, so that all members sample alike."""
        return self.pulse.lag(self.pulse.committed)

    def messages(self, wait_ms: int) -> list[Any]:
        with self._cluster.naming_errors():
            fetched = self._consumer.poll(wait_ms)
        return [message for batch in fetched.values() for message in batch]

    def commit(self, offsets: Offsets, wait: bool = False) -> None:
        """Only forwards, since a partition that comes back has moved on under another member."""
        known = self.pulse.committed
        commit(self._consumer, {p: at for p, at in offsets.items() if at > known.get(p, 0)}, wait)

    def close(self) -> None:
        self.pulse.close()
        self._consumer.close(timeout_ms=PATIENCE_MS)

    def _seed(self, group: str, from_beginning: bool) -> None:
        """Commit where the group starts, which a member that is killed early would lose."""
        with self._cluster.naming_errors(), self._cluster.consumer(group) as consumer:
            ends = self.pulse.ends
            begun = {
                p.topic for p in ends if consumer.committed(p, timeout_ms=TIMEOUT_MS) is not None
            }
            starts = {p: 0 if from_beginning else ends[p] for p in ends if p.topic not in begun}
            with suppress(KafkaError):  # Another member has joined, and has done this.
                if starts:
                    offsets = {p: OffsetAndMetadata(at, "", -1) for p, at in starts.items()}
                    consumer.commit(offsets, timeout_ms=TIMEOUT_MS)
        self.pulse.committed = self.pulse.committed | starts
