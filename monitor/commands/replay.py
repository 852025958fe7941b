"""`driftwhy replay`."""

import json
from collections import defaultdict
from collections.abc import Iterator

from connectors.errors import InputError
from monitor.analyser import Analyser, Refit
from monitor.baseline import Baseline
from monitor.observation import Batch
from monitor.pinning import check_weights, pinned_encoder
from monitor.settings import ReplaySettings
from monitor.sources import Encoded, open_source
from monitor.terminal import render

# Stored observations are fed in parts, so that few windows wait for their refit at once.
PART = 1000


def main(settings: ReplaySettings) -> int:
    baseline = Baseline.load(settings.baseline)
    scores: dict[str, dict[str, float]] = defaultdict(dict)

    def keep_scores(refit: Refit) -> None:
        probabilities = refit.explanation.probabilities.tolist()
        ids = refit.window.observations.ids
        scores[refit.window.incident.id].update(zip(ids, probabilities, strict=True))

    analyser = Analyser(baseline, settings, on_refit=keep_scores)
    for batch in _batches(baseline, settings):
        analyser.feed(batch)
    analyser.finish()
    status = analyser.status()
    if not status.images:
        raise InputError(
            f"none of the {status.skipped + status.filtered} records is a usable image"
        )
    if settings.as_json:
        result = status.to_json()
        del result["last_refit_time"]  # the one value that would differ between replays
        for incident in result["incidents"]:
            incident["scores"] = scores[incident["id"]]
        print(json.dumps(result, ensure_ascii=False))
    else:
        print(render(status))
    return int(settings.fail_on_drift and bool(status.incidents))


def _batches(baseline: Baseline, settings: ReplaySettings) -> Iterator[Batch]:
    source = open_source(settings)
    if isinstance(source, Encoded):
        if settings.weights:
            check_weights(baseline, settings.weights)
        baseline.manifest.encoder.require_same(source.encoder, "the baseline", str(settings.images))
        observations = source.batch.observations
        yield Batch(observations[:0], source.batch.skipped, source.batch.filtered)
        yield from (Batch(observations[i : i + PART]) for i in range(0, len(observations), PART))
    else:
        yield from (batch for _, batch in source.encode(pinned_encoder(baseline, settings)))
