"""The baseline's copy of the model, and the checks that it is still the model that was fitted."""

import io
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from connectors.errors import InputError
from connectors.record import Position, Record, Tensor
from monitor import archive
from monitor.baseline import Baseline
from monitor.encoding.checkpoints import read_weights
from monitor.encoding.decode import picture
from monitor.encoding.encoder import Encoder
from monitor.encoding.models import is_exported, is_factory, load_model
from monitor.encoding.weights import digest, write_weights
from monitor.settings.commands import FitSettings
from monitor.settings.inputs import EngineSettings

WEIGHTS = "weights.safetensors"
EXPORTED = "model.pt2"
CONFIG = "config.json"
PROBES = "probes.safetensors"
FACTORY = "factory"
# Root mean square change of a probe's embedding, in reference deviations. Rounding on another
# processor stays well below it.
MAX_PROBE_SHIFT = 0.1


def pin(
    folder: Path, encoder: Encoder, settings: FitSettings, probes: Sequence[Record]
) -> str | None:
    """Store the weights and the probe images, and return where the weights came from."""
    if probes := [_as_file(probe, encoder) for probe in probes]:
        images = {str(i): np.frombuffer(probe.read(), np.uint8) for i, probe in enumerate(probes)}
        embeddings = encoder.encode(probes).observations.embeddings
        archive.write(folder / PROBES, "probes", {"images": images, "embeddings": embeddings})
    if is_exported(settings.model):
        shutil.copyfile(settings.model, folder / EXPORTED)
        return str(Path(settings.model).absolute())
    write_weights(encoder.model.module.state_dict(), folder / WEIGHTS)
    if encoder.model.config:
        encoder.model.config.to_json_file(folder / CONFIG)
    if settings.weights:
        return str(settings.weights.absolute())
    if (saved := Path(settings.model.removeprefix("hf:"), "model.safetensors")).is_file():
        return str(saved.absolute())
    return FACTORY if is_factory(settings.model) else None


def pinned_encoder(baseline: Baseline, settings: EngineSettings) -> Encoder:
    """Rebuild the baseline's encoder from its own files."""
    spec = baseline.manifest.encoder
    check_weights(baseline, settings.weights)
    if is_exported(spec.model):
        model = load_model(str(baseline.folder / EXPORTED), None)
    else:
        model = load_model(spec.model, baseline.folder / WEIGHTS, baseline.folder / CONFIG)
    how = (spec.preprocessing, spec.taps, settings, spec.multi_label)
    encoder = Encoder(spec.model, model, *how, pinned=spec)
    if PROBES in baseline.manifest.checksums:
        _check_probes(baseline, encoder)
    return encoder


def check_weights(baseline: Baseline, given: Path | None) -> None:
    """Refuse to watch with old weights when those in service have changed.

    Those are the ones given, or else the ones that `fit` read, if they are still there.
    """
    spec, origin = baseline.manifest.encoder, baseline.manifest.weights_origin
    if not given and origin == FACTORY:
        source = spec.model
        found: str | None = load_model(spec.model, None).weights_digest
    elif given or (origin and Path(origin).is_file()):
        source = str(given or origin)
        found = _digest_of(Path(source), baseline)
    else:
        return
    if found != spec.weights_digest:
        own = baseline.folder / (EXPORTED if is_exported(spec.model) else WEIGHTS)
        raise InputError(
            f"the weights in {source} differ from those that the baseline was fitted with; run "
            f"`driftwhy fit` for the new model, or keep to the old one with --weights {own}"
        )


def _digest_of(path: Path, baseline: Baseline) -> str | None:
    """Return the digest that the file's weights have in the model, or None if they do not fit."""
    spec = baseline.manifest.encoder
    if is_exported(path.name):
        return load_model(str(path), None).weights_digest
    if (found := digest(read_weights(path))) == spec.weights_digest:
        return found
    try:  # A checkpoint's names may differ from the model's.
        return load_model(spec.model, path, baseline.folder / CONFIG).weights_digest
    except InputError:
        return None


def _as_file(probe: Record, encoder: Encoder) -> Record:
    if not isinstance(probe.image, Tensor):
        return probe
    file = io.BytesIO()
    picture(probe, encoder.spec.preprocessing).image.save(file, "PNG")
    return replace(probe, image=file.getvalue())


def _check_probes(baseline: Baseline, encoder: Encoder) -> None:
    probes = archive.read(baseline.folder / PROBES, "probes")
    blank = Record(Position("", 0, 0), "a probe image", None)
    images = [probes["images"][str(i)].tobytes() for i in range(len(probes["images"]))]
    now = encoder.encode([replace(blank, image=image) for image in images]).observations.embeddings
    whiten, before = baseline.reference.whitening, probes["embeddings"]
    if now.shape != before.shape or (
        np.sqrt(np.mean((whiten(now) - whiten(before)) ** 2)) > MAX_PROBE_SHIFT
    ):
        raise InputError(
            "the model no longer gives the baseline's probe images the same embeddings, which "
            "would look like drift: its code or a library has changed; run `driftwhy fit` again"
        )
