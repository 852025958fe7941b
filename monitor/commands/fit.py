"""`driftwhy fit`: learns from reference images what is normal, and writes a baseline."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from connectors.errors import InputError
from connectors.files.attributes import ClassAttributes, read_class_attributes
from connectors.record import Record
from monitor.baseline.baseline import (
    Baseline,
    rule_images,
    write_lens,
    write_reference,
    write_rehearsal,
    write_rules,
)
from monitor.baseline.expectations import (
    WITHOUT_CLASSES,
    describe_reference,
    warn_of_implausible_labels,
    warn_of_weaknesses,
)
from monitor.baseline.inherit import settings_to_store
from monitor.baseline.lens import new_lens
from monitor.baseline.manifest import write_manifest
from monitor.baseline.probes import COUNT, ProbeSampler, write_probes
from monitor.baseline.thumbnails import covering, write_thumbnails
from monitor.data.encoder_spec import EncoderSpec
from monitor.data.id_columns import without_identifiers
from monitor.data.observation import Batch, Observations
from monitor.drift.reference.calibration import Calibration, calibrate
from monitor.drift.reference.reference import Reference, require_enough
from monitor.encoding.base import BaseEncoder
from monitor.encoding.supplied import SuppliedEncoder
from monitor.faults import copies
from monitor.faults.fragility import describe_fragility
from monitor.faults.rehearsal import Rehearsal
from monitor.impact.classes import Classes
from monitor.ingest.datasets import TRY_PEEK, Encoded, Images, new_encoder, open_source
from monitor.lens.annotate import annotated
from monitor.lens.fitted import FittedLens
from monitor.lens.reading import LensReader, choose
from monitor.rulebooks.annotations import Annotations
from monitor.rulebooks.head import require_head
from monitor.rulebooks.model import ModelRules
from monitor.settings.commands import FitSettings

log = logging.getLogger(__name__)

# The default `--sample` for a topic.
TOPIC_SAMPLE = 5000


@dataclass(frozen=True)
class _EncodedReference:
    """The reference's distinct images, and what was learned while they were encoded."""

    observations: Observations
    spec: EncoderSpec
    sample: list[Record]  # a few of the images, to rehearse faults on and to keep as probes
    n_skipped: int
    n_copies: int

    @property
    def probes(self) -> list[Record]:
        return self.sample[:COUNT]


def main(settings: FitSettings) -> int:
    """Run the command, and return its exit status."""
    started_at = time.time()
    with _new_folder(settings.out):
        # All that can be refused is checked before the long work of encoding begins.
        attributes = _read_attributes(settings)
        source = _open_reference(settings)
        encoder = _load_encoder(source, settings)
        classes = _class_names(encoder, settings)
        require_head(settings.head, encoder.kernel_count)
        _require_pictures(source, settings)
        lens_reader, lens = _load_lens(source, encoder, settings)

        encoded = _encode_reference(source, encoder, lens_reader, settings)
        labels = Classes(classes).numbers(encoded.observations.labels)
        warn_of_implausible_labels(encoded.observations.probabilities, labels)
        reference, calibration = _calibrate(encoded.observations, lens, settings)
        rules = ModelRules.fit(Annotations(rule_images(reference), attributes), classes, settings)
        rehearsal = _rehearse(encoded, encoder, classes) if settings.rehearse else None

        _write_fitted(
            settings.out, reference, calibration, rules=rules, lens=lens, rehearsal=rehearsal
        )
        weights_origin = _write_model(encoder, encoded.probes, settings)
        n_thumbnails = _write_thumbnails(source, encoded, settings)
        manifest = write_manifest(
            settings.out,
            encoder=encoded.spec,
            weights_origin=weights_origin,
            classes=classes,
            suspicion_interval=settings.suspicion_interval,
            settings=settings_to_store(settings, started_at),
        )
    baseline = Baseline(
        settings.out, manifest, reference, calibration, rules=rules, lens=lens, rehearsal=rehearsal
    )
    _print_summary(baseline, encoded, n_thumbnails)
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


def _read_attributes(settings: FitSettings) -> ClassAttributes | None:
    if not settings.class_attributes:
        return None
    return read_class_attributes(settings.class_attributes)


def _open_reference(settings: FitSettings) -> Images | Encoded:
    source = open_source(settings, TOPIC_SAMPLE, settings.model_version)
    if isinstance(source, Images):
        require_enough(source.count)
    else:
        require_enough(len(source.batch.observations))
    return source


def _load_encoder(source: Images | Encoded, settings: FitSettings) -> BaseEncoder:
    if isinstance(source, Images):
        return new_encoder(source, settings)
    if not source.encoder.taps:
        return SuppliedEncoder(source.encoder)
    # The images are encoded already, but the baseline needs a copy of the model that did it.
    same_engine = {"engine": source.encoder.engine, "decoder": source.encoder.decoder}
    encoder = new_encoder(Images([], 0), settings.model_copy(update=same_engine))
    encoder.spec.require_same(source.encoder, name="--model", other_name=str(settings.images))
    return encoder


def _class_names(encoder: BaseEncoder, settings: FitSettings) -> list[str]:
    """The user's names for the classes, else the model's, else their numbers."""
    numbers = [str(number) for number in range(encoder.class_count)]
    classes = settings.classes or encoder.classes or numbers
    if classes and not encoder.class_count:
        raise InputError(
            "found no class scores in the model's output; leave out --classes, or name the output "
            "with --scores"
        )
    if len(classes) != encoder.class_count:
        raise InputError(
            f"--classes has {len(classes)} names for the model's {encoder.class_count} classes"
        )
    return classes


def _require_pictures(source: Images | Encoded, settings: FitSettings) -> None:
    if settings.thumbnails and (isinstance(source, Encoded) or source.are_embeddings):
        where = settings.images or settings.topic
        raise InputError(f"--thumbnails needs images, and {where} holds none; give --thumbnails 0")


def _load_lens(
    source: Images | Encoded, encoder: BaseEncoder, settings: FitSettings
) -> tuple[LensReader | None, FittedLens | None]:
    if not settings.wants_lens:
        return None, None
    if isinstance(source, Encoded) or isinstance(encoder, SuppliedEncoder):
        where = settings.images or settings.topic
        raise InputError(f"the lens reads images, and {where} holds none")
    lens, fitted = new_lens(settings, settings.device)
    n_images = min(settings.lens_sample, source.count)
    log.info("the lens will read about %d images; a CPU reads a few in a second", n_images)
    return LensReader(lens, encoder.spec.preprocessing), fitted


def _encode_reference(
    source: Images | Encoded,
    encoder: BaseEncoder,
    lens_reader: LensReader | None,
    settings: FitSettings,
) -> _EncodedReference:
    sample: list[Record] = []
    if isinstance(source, Encoded):
        batch = source.batch
        spec = source.encoder
    else:
        batch, sample = _encode_images(source, encoder, lens_reader, settings)
        # The spec is taken now, because encoding the sample again can change its `resized`.
        spec = encoder.spec

    distinct = batch.observations[batch.observations.unique_rows()]
    require_enough(len(distinct))
    names = {"model": encoder.spec.model, "version": settings.model_version}
    return _EncodedReference(
        observations=without_identifiers(distinct),
        spec=spec.model_copy(update=names),
        sample=sample,
        n_skipped=batch.skipped,
        n_copies=len(batch.observations) - len(distinct),
    )


def _encode_images(
    source: Images, encoder: BaseEncoder, lens_reader: LensReader | None, settings: FitSettings
) -> tuple[Batch, list[Record]]:
    """The observations of all the images, and a few of their records."""
    batches = []
    sampler = ProbeSampler(max(COUNT, copies.IMAGES))
    for records, batch in source.encode(encoder):
        if lens_reader:
            rows = choose(batch, share=settings.lens_sample / source.count)
            batch = lens_reader.read(records, batch, rows)
        batches.append(batch)
        sampler.update(records, batch)
    if not settings.images and not sampler.records:
        raise InputError(f"none of the {source.count} records is a usable image; {TRY_PEEK}")
    return Batch.concatenate(batches), sampler.records


def _calibrate(
    observations: Observations, lens: FittedLens | None, settings: FitSettings
) -> tuple[Reference, Calibration]:
    if lens and settings.annotate:
        observations = annotated(observations, lens.prompts)
    log.info("calibrating on %d images", len(observations))
    reference = Reference(observations, prompts=lens.prompts if lens else None)
    calibration = calibrate(reference, settings.suspicion_interval)
    warn_of_weaknesses(reference, calibration)
    return reference, calibration


def _rehearse(
    encoded: _EncodedReference, encoder: BaseEncoder, classes: list[str]
) -> Rehearsal | None:
    if isinstance(encoder, SuppliedEncoder) or not encoded.sample:
        log.info("no faults are rehearsed, because the reference holds no pixels")
        return None
    log.info("rehearsing faults on %d images; --no-rehearse skips this", len(encoded.sample))
    spoiled = copies.encode_copies(encoded.sample, encoder)
    if not spoiled:
        log.warning("no faults are rehearsed, because the model's output on them is not finite")
        return None
    return Rehearsal.fit(spoiled, encoded.observations, Classes(classes).numbers)


def _write_fitted(
    folder: Path,
    reference: Reference,
    calibration: Calibration,
    rules: ModelRules | None,
    lens: FittedLens | None,
    rehearsal: Rehearsal | None,
) -> None:
    write_reference(folder, reference, calibration)
    if rehearsal:
        write_rehearsal(folder, rehearsal)
    if rules:
        write_rules(folder, rules)
    if lens:
        write_lens(folder, lens)


def _write_model(encoder: BaseEncoder, probes: list[Record], settings: FitSettings) -> str | None:
    """Store the model and the probes, if there is a model, and return its weights' origin."""
    if isinstance(encoder, SuppliedEncoder):
        return None
    # This loads torch, which a fit on embeddings does not need.
    from monitor.baseline.weights import pin

    weights_origin = pin(settings.out, encoder, settings)
    if probes:
        write_probes(settings.out, encoder, probes)
    return weights_origin


def _write_thumbnails(
    source: Images | Encoded, encoded: _EncodedReference, settings: FitSettings
) -> int:
    """Store the thumbnails that the user asked for, and return their number."""
    if not settings.thumbnails:
        return 0
    assert isinstance(source, Images)
    assert encoded.spec.preprocessing
    chosen = covering(encoded.observations, settings.thumbnails)
    return write_thumbnails(settings.out, chosen, source.records, encoded.spec.preprocessing)


def _print_summary(baseline: Baseline, encoded: _EncodedReference, n_thumbnails: int) -> None:
    images = baseline.reference.original
    columns = {name for concepts in images.concepts for name in concepts}
    print(
        f"Wrote the baseline {baseline.folder}: {len(images)} images, {encoded.n_skipped} "
        f"skipped, {len(columns)} concept columns."
    )
    if not baseline.manifest.classes:
        print(WITHOUT_CLASSES)
    if encoded.n_copies:
        print(f"It leaves out {encoded.n_copies} more images that are byte-identical to others.")
    if encoded.spec.taps:
        print(f"It holds a copy of the weights and {len(encoded.probes)} of the reference images.")
    if n_thumbnails:
        print(f"It also holds thumbnails of {n_thumbnails} reference images, for the page.")
    for sentence in describe_reference(baseline.reference, baseline.calibration):
        print(sentence)
    if baseline.rehearsal:
        print(describe_fragility(baseline.rehearsal))
    if baseline.lens:
        n_read = baseline.reference.observations.has_lens.sum()
        print(
            f"The lens read {n_read} images, for {len(baseline.lens.prompts.words.names)} concepts."
        )
    if baseline.rules:
        print(baseline.rules.head.summary())
