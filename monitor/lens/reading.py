"""Which images the lens reads, and reading them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from connectors.record import Position, Record
from connectors.status import Status
from monitor.drift.history import HISTORY
from monitor.encoding.decode import picture
from monitor.encoding.spec import Preprocessing
from monitor.observation import Batch

if TYPE_CHECKING:
    from monitor.lens.model import Lens

TRICKLE = 0.2
# The lens looks closer from this drift score on, so as not to miss the start of a suspicion.
UNEASY = 0.5


def attention(status: Status) -> float:
    """Return the share of the stream that is worth reading now."""
    if incidents := status.open_incidents:
        young = (i for i in incidents if status.images <= i.detected_at + HISTORY)
        return 1 if any(incident.verdict != "explained" for incident in young) else TRICKLE
    uneasy = status.state == "suspect" or max(status.drift_scores.values()) >= UNEASY
    return 1 if uneasy else TRICKLE


def choose(batch: Batch, share: float) -> np.ndarray:
    """Return rows by their digests: blind to content, and among those that a reference keeps."""
    return np.flatnonzero(batch.observations.digests / 2**63 <= share)


@dataclass(frozen=True)
class LensReader:
    lens: "Lens"
    preprocessing: Preprocessing  # the classifier's, which tensors in records may have had

    def read(self, records: Sequence[Record], batch: Batch, rows: np.ndarray) -> Batch:
        """Return the batch that `records` became, with the lens's embeddings of these rows."""
        if not len(rows):
            return batch
        seen, by_position = batch.observations, {record.position: record for record in records}
        chosen = (by_position[Position(seen.topics[i], *seen.positions[i].tolist())] for i in rows)
        images = (picture(record, self.preprocessing).image for record in chosen)
        return replace(batch, observations=seen.with_lens(rows, self.lens.embed_images(images)))
