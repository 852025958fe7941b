"""Records to observations."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from connectors.errors import BadRecordError
from connectors.record import Record
from monitor.encoding.decode import Picture, picture
from monitor.encoding.engine import Engine, choose_device
from monitor.encoding.models import Model, is_exported, load_model
from monitor.encoding.preprocess import choose_preprocessing, to_pixels
from monitor.encoding.properties import measure
from monitor.encoding.spec import EncoderSpec, Preprocessing, Taps
from monitor.observation import PROPERTIES, Batch, Observations, objects
from monitor.settings.inputs import EngineSettings, ModelSettings

log = logging.getLogger(__name__)

# After this many skipped records, only one in this many is logged.
LOGGED = 100


class Encoder:
    """`pinned` is the spec of the reference that the observations will be compared with."""

    def __init__(
        self,
        name: str,
        model: Model,
        how: Preprocessing,
        taps: Taps | str | None,
        settings: EngineSettings,
        multi_label: bool | None = None,
        pinned: EncoderSpec | None = None,
    ) -> None:
        device = choose_device(settings.device)
        self.model = model
        self._engine = Engine(model, how, taps, device, multi_label)
        self._batch_size = settings.batch_size
        self._pinned = pinned
        self._skipped = 0
        self._scales: set[str] = set()
        self.spec = EncoderSpec(
            model=Path(name).name if is_exported(name) else name,
            weights_digest=model.weights_digest,
            preprocessing=how,
            taps=self._engine.taps,
            multi_label=self._engine.multi_label,
            resized=bool(pinned and pinned.resized),
        )
        # Also the shape of a batch in which no record was usable.
        self._blank = self._engine(np.zeros((1, *how.size, len(how.mean)), dtype=np.uint8))
        log.info(
            "%s on %s: %d classes, %d features from layer %r; %s",
            *(self.spec.model, device, self.class_count, self._blank.embeddings.shape[1]),
            *(self.spec.taps.layer or self.spec.taps.head, how),
        )

    @classmethod
    def from_settings(cls, name: str, settings: ModelSettings) -> "Encoder":
        model = load_model(name, settings.weights)
        how = choose_preprocessing(model.preprocessing, model.greyscale, settings)
        multi_label = settings.multi_label or model.multi_label or None
        return cls(name, model, how, settings.layer, settings, multi_label)

    @property
    def class_count(self) -> int:
        return self._blank.probabilities.shape[1]

    @property
    def kernel_count(self) -> int:
        return self._blank.kernel_norms.shape[1]

    def batches(self, records: Iterable[Record]) -> Iterator[tuple[list[Record], Batch]]:
        records = iter(records)
        while chunk := list(islice(records, self._batch_size)):
            yield chunk, self.encode(chunk)

    def encode(self, records: Sequence[Record]) -> Batch:
        """Observe the records in one forward pass. One that cannot be is logged and counted."""
        wanted = [record for record in records if record.image is not None]
        kept, digests, pixels, properties = [], [], [], []
        for record in wanted:
            try:
                seen, data = picture(record, self.spec.preprocessing), record.read()
            except (BadRecordError, OSError) as error:
                self._skip(record, str(error))
                continue
            if seen.scale and seen.scale not in self._scales:
                self._scales.add(seen.scale)
                log.info("reading tensors as %s, first at %s", seen.scale, record.place)
            kept.append(record)
            digests.append(int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) >> 1)
            pixels.append(self._pixels(seen))
            # The properties of a scaled copy differ from the originals', which would be drift.
            comparable = not (seen.is_input and self._pinned and self._pinned.resized)
            properties.append(measure(seen.image) if comparable else [np.nan] * len(PROPERTIES))
        outputs = self._engine(np.stack(pixels)) if kept else self._blank
        probabilities, embeddings, kernel_norms = (part[: len(kept)] for part in outputs)
        positions = [(r.position.partition, r.position.offset, r.position.index) for r in kept]
        observations = Observations(
            topics=objects(record.position.topic for record in kept),
            positions=np.array(positions, dtype=np.int64).reshape(-1, 3),
            ids=objects(record.id for record in kept),
            keys=objects(record.key for record in kept),
            times=np.array([record.time for record in kept], dtype=float),
            digests=np.array(digests, dtype=np.int64),
            embeddings=embeddings,
            kernel_norms=kernel_norms,
            probabilities=probabilities,
            properties=np.array(properties, dtype=np.float32).reshape(-1, len(PROPERTIES)),
            labels=objects(record.label for record in kept),
            concepts=objects(dict(record.concepts) for record in kept),
        )
        finite = np.isfinite(np.hstack([probabilities, embeddings, kernel_norms])).all(axis=1)
        for row in np.flatnonzero(~finite):
            self._skip(kept[row], "the model's output is not finite")
        skipped = len(wanted) - int(finite.sum())
        return Batch(observations[finite], skipped, filtered=len(records) - len(wanted))

    def _pixels(self, seen: Picture) -> np.ndarray:
        how = self.spec.preprocessing
        if seen.is_input:
            return to_pixels(seen.image, how.model_copy(update={"resize": 0}))
        unchanged = seen.image.size[::-1] == how.size and how.resize in (0, min(how.size))
        if not (unchanged or self.spec.resized):
            self.spec = self.spec.model_copy(update={"resized": True})
        return to_pixels(seen.image, how)

    def _skip(self, record: Record, why: str) -> None:
        self._skipped += 1
        if self._skipped <= LOGGED:
            log.warning("skipped %s: %s", record.place, why)
        elif self._skipped % LOGGED == 0:
            log.warning("skipped %d records so far, last %s: %s", self._skipped, record.place, why)
