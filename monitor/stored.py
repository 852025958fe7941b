"""Stored images as a baseline's model sees them."""

from collections.abc import Iterator

from monitor.baseline import Baseline
from monitor.observation import Batch
from monitor.pinning import check_weights, pinned_encoder
from monitor.settings.inputs import EngineSettings, SourceSettings
from monitor.sources import Encoded, open_source

# Observations from a file come in parts, so that few windows wait for their refit at once.
PART = 1000


def observe(baseline: Baseline, where: SourceSettings, how: EngineSettings) -> Iterator[Batch]:
    source = open_source(where)
    if isinstance(source, Encoded):
        if how.weights:
            check_weights(baseline, how.weights)
        baseline.manifest.encoder.require_same(source.encoder, "the baseline", str(where.images))
        observations = source.batch.observations
        yield Batch(observations[:0], source.batch.skipped, source.batch.filtered)
        yield from (Batch(observations[i : i + PART]) for i in range(0, len(observations), PART))
    else:
        yield from (batch for _, batch in source.encode(pinned_encoder(baseline, how)))
