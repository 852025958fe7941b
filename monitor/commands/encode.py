"""`driftwhy encode`: turns images into observations, in a file or on another topic."""

from pathlib import Path

from connectors.errors import InputError
from monitor.baseline.baseline import Baseline
from monitor.baseline.encoder import baseline_encoder
from monitor.data.observation import Batch
from monitor.encoding.base import BaseEncoder
from monitor.ingest.datasets import TRY_PEEK, Encoded, Images, new_encoder, open_source
from monitor.ingest.kafka import await_topics
from monitor.service.encoder_worker import run_encoder
from monitor.service.process import ending_with_any_thread, stop_on_signals
from monitor.settings.commands import EncodeSettings


def main(settings: EncodeSettings) -> int:
    """Run the command, and return its exit status."""
    if settings.out:
        _encode_to_file(settings, settings.out)
    else:
        _encode_to_topic(settings)
    return 0


def _encode_to_topic(settings: EncodeSettings) -> None:
    """Follow the topic of images until a signal stops the process."""
    stop = stop_on_signals()
    await_topics(settings, settings.topic)
    with ending_with_any_thread():
        run_encoder(settings, stop)


def _encode_to_file(settings: EncodeSettings, out: Path) -> None:
    if out.exists():
        raise InputError(f"{out} exists; choose another --out, or remove it")
    source = open_source(settings)
    if isinstance(source, Encoded):
        raise InputError(f"{settings.images} holds observations already")
    encoder = _load_encoder(source, settings)
    out.parent.mkdir(parents=True, exist_ok=True)

    batch = Batch.concatenate([part for _, part in source.encode(encoder)])
    if len(batch.observations) == 0:
        hint = "" if settings.images else f"; {TRY_PEEK}"
        raise InputError(f"none of the {source.count} records is a usable image{hint}")
    Encoded(batch, encoder.spec, encoder.classes).save(out)
    print(f"Wrote {len(batch.observations)} observations to {out}; {batch.skipped} skipped.")


def _load_encoder(source: Images, settings: EncodeSettings) -> BaseEncoder:
    if not settings.baseline:
        return new_encoder(source, settings)
    baseline = Baseline.load(settings.baseline)
    return baseline_encoder(baseline, settings, are_embeddings=source.are_embeddings)
