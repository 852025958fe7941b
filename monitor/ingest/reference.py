"""The steps that `fit` and `compare` share: encoding a set of images, and rehearsing faults."""

import logging

from connectors.errors import InputError
from connectors.record import Record
from monitor.baseline.probes import COUNT, ProbeSampler
from monitor.data.observation import Batch, Observations
from monitor.encoding.base import BaseEncoder
from monitor.faults import copies
from monitor.faults.rehearsal import Rehearsal
from monitor.impact.classes import Classes
from monitor.ingest.datasets import Encoded, Images
from monitor.lens.reading import LensReader, choose

log = logging.getLogger(__name__)


def class_names(model: BaseEncoder | Encoded, given: list[str] | None) -> list[str]:
    """The user's names for the classes, else the model's, else their numbers."""
    numbers = [str(number) for number in range(model.class_count)]
    classes = given or model.classes or numbers
    if classes and not model.class_count:
        raise InputError(
            "found no class scores in the model's output; leave out --classes, or name the output "
            "with --scores"
        )
    if len(classes) != model.class_count:
        raise InputError(
            f"--classes has {len(classes)} names for the model's {model.class_count} classes"
        )
    return classes


def encode_all(
    source: Images | Encoded,
    encoder: BaseEncoder | None,
    lens_reader: LensReader | None,
    lens_sample: int,
) -> tuple[Batch, list[Record]]:
    """The observations of all the images, and a few of their records.

    Parameters
    ----------
    source
        The images. Stored observations need no encoder, and have no records.
    encoder
        The classifier's encoder.
    lens_reader, lens_sample
        The lens, if there is one, and about how many of the images it reads.
    """
    if isinstance(source, Encoded):
        return source.batch, []
    assert encoder
    batches = []
    sampler = ProbeSampler(max(COUNT, copies.IMAGES))
    for records, batch in source.encode(encoder):
        if lens_reader:
            rows = choose(batch, share=lens_sample / source.count)
            batch = lens_reader.read(records, batch, rows)
        batches.append(batch)
        sampler.update(records, batch)
    return Batch.concatenate(batches), sampler.records


def rehearse(
    reference: Observations, sample: list[Record], encoder: BaseEncoder | None, classes: list[str]
) -> Rehearsal | None:
    """Try the faults on the `sample` of a reference's records, if those hold pixels."""
    if not (encoder and encoder.spec.taps and sample):
        log.info("no faults are rehearsed, because the reference holds no pixels")
        return None
    log.info("rehearsing faults on %d images; --no-rehearse skips this", len(sample))
    spoiled = copies.encode_copies(sample, encoder)
    if not spoiled:
        log.warning("no faults are rehearsed, because the model's output on them is not finite")
        return None
    return Rehearsal.fit(spoiled, reference, Classes(classes).numbers)
