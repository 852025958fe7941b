"""`driftwhy replay`: stored images through the same analysis as `run`, without waiting."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from connectors.errors import InputError
from connectors.files.export import to_csv
from connectors.record import Record
from connectors.status import Status
from monitor.analysis.analyser import Analyser, Retention
from monitor.analysis.build import Analysis, build_analysis
from monitor.analysis.explanations import Refit
from monitor.analysis.lens_sampling import lens_sample_rate
from monitor.baseline.baseline import Baseline
from monitor.baseline.encoder import baseline_encoder
from monitor.data.observation import Batch
from monitor.drift.constants import BLOCK
from monitor.ingest.datasets import TRY_PEEK, Encoded, Images, open_source
from monitor.ingest.observe import observe
from monitor.lens.reading import choose
from monitor.settings.commands import ReplaySettings
from monitor.web.report import Report
from monitor.web.text import render

log = logging.getLogger(__name__)

# Labels come with their images here, so each needs remembering only until the next refit.
LABEL_MEMORY = 10_000

# For each incident's id, each image's probability of being drifted, by the image's id.
Scores = dict[str, dict[str, float]]


def main(settings: ReplaySettings) -> int:
    _prepare_paths(settings)
    baseline = Baseline.load(settings.baseline)
    source = open_source(settings, version=baseline.manifest.encoder.version)
    if baseline.lens and isinstance(source, Encoded):
        settings = _without_lens(settings)

    scores: Scores = defaultdict(dict)
    report = Report()

    def on_refit(result: Refit) -> None:
        image_ids = result.window.observations.ids
        probabilities = result.explanation.probabilities.tolist()
        scores[result.window.incident.id].update(zip(image_ids, probabilities, strict=True))
        report.update(result)

    needs_images = settings.export or settings.report
    retention = Retention(drifted_images=None if needs_images else 0, labels=LABEL_MEMORY)
    analysis = build_analysis(baseline, settings, retention, on_refit=on_refit)
    analyser = analysis.analyser
    map_features = None
    if isinstance(source, Images):
        encoder = baseline_encoder(baseline, settings, source.are_embeddings)
        map_features = encoder.feature_mapper() if settings.report else None
        batches = source.encode(encoder)
    else:
        batches = observe(baseline, source, settings, str(settings.images))
    for records, batch in batches:
        _analyse(analysis, records, batch)
    analyser.finish()

    status = _final_status(analyser, settings)
    if settings.export:
        settings.export.write_bytes(to_csv(analyser.drifted_images()))
    if settings.report:
        name = Path(settings.images).absolute().name if settings.images else str(settings.topic)
        pictured = source.records if isinstance(source, Images) else ()
        page = report.html(name, analyser, status, pictured, map_features)
        settings.report.write_text(page, encoding="utf-8", errors="backslashreplace")
    print(_as_json(status, scores) if settings.as_json else render(status))
    return 1 if settings.fail_on_drift and status.incidents else 0


def _prepare_paths(settings: ReplaySettings) -> None:
    """Refuse a wrong path now, and not after a long replay."""
    if settings.export and settings.export.exists():
        raise InputError(f"{settings.export} exists; choose another --export, or remove it")
    if settings.state and not settings.state.is_dir():
        raise InputError(f"--state {settings.state} is not a folder")
    if settings.report and settings.report.is_dir():
        raise InputError(f"--report {settings.report} is a folder; name a file")
    for file in (settings.export, settings.report):
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)


def _without_lens(settings: ReplaySettings) -> ReplaySettings:
    """The settings for a file of observations, which holds no images for the lens to read."""
    if settings.wants_lens:
        raise InputError(f"the lens reads images, and {settings.images} holds none")
    if settings.lens is not False:
        log.warning("going without the lens, since %s holds no images", settings.images)
    return settings.model_copy(update={"lens": False})


def _analyse(analysis: Analysis, records: list[Record], batch: Batch) -> None:
    analyser = analysis.analyser
    if not analysis.lens:
        analyser.update(batch)
        return
    for block in _blocks(batch, analyser.progress().images):
        rows = choose(block, lens_sample_rate(analyser.progress()))
        analyser.update(analysis.lens.read(records, block, rows))


def _blocks(batch: Batch, n_earlier: int) -> Iterator[Batch]:
    """Cut where the detector steps, so that the batch size does not change what the lens reads."""
    observations = batch.observations
    first_cut = -n_earlier % BLOCK
    yield replace(batch, observations=observations[:first_cut])
    for start in range(first_cut, len(observations), BLOCK):
        yield Batch(observations[start : start + BLOCK])


def _final_status(analyser: Analyser, settings: ReplaySettings) -> Status:
    status = analyser.status()
    if not status.images:
        hint = "" if settings.images else f"; {TRY_PEEK}"
        n_records = status.skipped + status.filtered + status.other_model
        raise InputError(f"none of the {n_records} records is a usable image{hint}")
    if not status.labels or not (status.labels.joined or status.labels.invalid):
        return replace(status, labels=None)

    is_bare_folder = settings.images and not Path(settings.images).is_file() and not settings.table
    if is_bare_folder and status.incidents and status.labels.joined:
        log.warning(
            "the images came one class's subfolder after another, which itself looks like drift; "
            "give their real order as --table"
        )
    return status


def _as_json(status: Status, scores: Scores) -> str:
    document = status.to_json()
    # This is the one value that would differ between two replays.
    del document["last_refit_time"]
    for incident in document["incidents"]:
        incident["scores"] = scores[incident["id"]]
    return json.dumps(document, ensure_ascii=False)
