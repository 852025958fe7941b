"""`driftwhy fit`."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from connectors.attributes import read_class_attributes
from connectors.errors import InputError
from connectors.record import Record
from monitor import baseline
from monitor.drift.calibration import calibrate
from monitor.drift.reference import Reference, require_enough
from monitor.drift.stability import find_unusual_stretch
from monitor.encoding.encoder import Encoder
from monitor.observation import Batch
from monitor.pinning import pin
from monitor.rulebooks.annotations import Annotations
from monitor.rulebooks.head import require_head
from monitor.rulebooks.model import ModelRules
from monitor.settings.commands import FitSettings
from monitor.sources import Encoded, Images, open_source

log = logging.getLogger(__name__)

TOPIC_SAMPLE = 5000
PROBES = 8


def main(settings: FitSettings) -> int:
    with _new_folder(settings.out):
        path = settings.class_attributes
        attributes = read_class_attributes(path) if path else None
        source = open_source(settings, TOPIC_SAMPLE)
        require_enough(
            source.count if isinstance(source, Images) else len(source.batch.observations)
        )
        encoder = Encoder.from_settings(settings.model, settings)
        classes = settings.classes or [str(i) for i in range(encoder.class_count)]
        if len(classes) != encoder.class_count:
            raise InputError(
                f"--classes has {len(classes)} names for the model's {encoder.class_count} classes"
            )
        require_head(settings.head, encoder.kernel_count)
        batch, probes = _observe(source, encoder, settings)
        reference = Reference(batch.observations)
        _warn_if_unstable(reference)
        thresholds = calibrate(reference)
        baseline.write_reference(settings.out, batch.observations, reference.whitening, thresholds)
        rules = ModelRules.fit(Annotations(reference.observations, attributes), classes, settings)
        if rules:
            baseline.write_rules(settings.out, rules)
        origin = pin(settings.out, encoder, settings, probes)
        baseline.seal(settings.out, encoder.spec, origin, classes)
    columns = {name for row in batch.observations.concepts for name in row}
    print(
        f"Wrote the baseline {settings.out}: {len(batch.observations)} images, {batch.skipped} "
        f"skipped, {len(columns)} concept columns.\n"
        f"It holds a copy of the weights and {len(probes)} of the reference images."
    )
    if rules:
        print(rules.head.summary())
    return 0


@contextmanager
def _new_folder(folder: Path) -> Iterator[None]:
    """Claim the folder before the long work begins, and leave nothing in it on failure."""
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not empty; a baseline is never overwritten")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        if existed:
            folder.mkdir(exist_ok=True)
        raise


def _observe(
    source: Images | Encoded, encoder: Encoder, settings: FitSettings
) -> tuple[Batch, list[Record]]:
    """Return the reference's observations, and a few of its records to keep as probes."""
    if isinstance(source, Encoded):
        encoder.spec.require_same(source.encoder, "--model", str(settings.images))
        return source.batch, []
    batches: list[Batch] = []
    probes: list[Record] = []
    for records, batch in source.encode(encoder):
        batches.append(batch)
        if not batch.skipped + batch.filtered:
            probes += records[: PROBES - len(probes)]
    return Batch.concatenate(batches), probes


def _warn_if_unstable(reference: Reference) -> None:
    if stretch := find_unusual_stretch(reference):
        log.warning(
            "the reference drifts within itself: from %s to %s, its %s signal differs from the "
            "rest. All of it will count as normal, so choose a calmer reference, unless these "
            "images are merely sorted (by class, say)",
            *(stretch.first, stretch.last, stretch.signal),
        )
