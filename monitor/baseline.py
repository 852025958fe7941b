"""The baseline: a folder that `fit` writes once and that holds all that the watcher needs."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from connectors.errors import InputError
from monitor import archive
from monitor.drift.calibration import Thresholds, calibrate
from monitor.drift.reference import Reference
from monitor.drift.whitening import Whitening
from monitor.encoding.spec import EncoderSpec
from monitor.lens.fitted import FittedLens
from monitor.observation import Observations
from monitor.rulebooks.model import ModelRules
from monitor.settings.analysis import SUSPICION_INTERVAL

MANIFEST = "baseline.json"
REFERENCE = "reference.safetensors"
CALIBRATION = "calibration.safetensors"
RULES = "rules.safetensors"
LENS = "lens.safetensors"


class Format(BaseModel):
    format: int


class Manifest(Format):
    encoder: EncoderSpec
    # Where `fit` found the weights: a file, "factory" if they came with the model's code, or None.
    weights_origin: str | None
    classes: list[str]
    checksums: dict[str, str]
    suspicion_interval: int = SUSPICION_INTERVAL
    longest_run: int = 1  # of near-identical frames in the reference
    settings: dict[str, Any] | None = None  # those that `fit` was given, for `fit --from`


@dataclass(frozen=True)
class Baseline:
    folder: Path
    manifest: Manifest
    reference: Reference
    thresholds: Thresholds
    rules: ModelRules | None  # if the reference is annotated
    lens: FittedLens | None = None
    accepted: tuple[Observations, ...] = ()  # the images of each accepted drift

    @property
    def fitted_version(self) -> str:
        """A short name for the contents, which stays the same when the folder moves."""
        checksums = "".join(checksum for _, checksum in sorted(self.manifest.checksums.items()))
        return hashlib.sha256(checksums.encode()).hexdigest()[:12]

    @property
    def version(self) -> str:
        if not self.accepted:
            return self.fitted_version
        digests = b"".join(images.digests.tobytes() for images in self.accepted)
        return f"{self.fitted_version}+{hashlib.sha256(digests).hexdigest()[:6]}"

    def with_lens(self, lens: FittedLens | None) -> "Baseline":
        """Return it with other prompts or none. The folder stays as it is."""
        return replace(self, lens=lens)._calibrated()

    def with_accepted(self, accepted: Sequence[Observations]) -> "Baseline":
        if not accepted and not self.accepted:
            return self
        return replace(self, accepted=tuple(accepted))._calibrated()

    def _calibrated(self) -> "Baseline":
        old, prompts = self.reference, self.lens.prompts if self.lens else None
        reference = Reference(old.given, old.whitening, prompts, self.accepted)
        thresholds = calibrate(reference, self.manifest.suspicion_interval)
        return replace(self, reference=reference, thresholds=thresholds)

    @classmethod
    def load(cls, folder: Path) -> "Baseline":
        manifest = read_manifest(folder)
        for name, checksum in manifest.checksums.items():
            if not (folder / name).is_file():
                raise InputError(f"the baseline {folder} lacks {name}; copy the whole folder")
            if _checksum(folder / name) != checksum:
                what = (
                    "the weights in " if name.startswith(("weights", "model")) else "the bytes of "
                )
                raise InputError(
                    f"{what}{folder / name} differ from those that the baseline was fitted with; "
                    "restore the file, or run `driftwhy fit` again"
                )
        observations = Observations.from_tree(archive.read(folder / REFERENCE, "reference"))
        calibration = archive.read(folder / CALIBRATION, "calibration")
        rules, lens = None, None
        if LENS in manifest.checksums:
            lens = FittedLens.from_tree(archive.read(folder / LENS, "lens"))
        whitening = Whitening(**calibration["whitening"])
        reference = Reference(observations, whitening, lens.prompts if lens else None)
        if RULES in manifest.checksums:
            rules = ModelRules.from_tree(
                archive.read(folder / RULES, "rules"), reference.observations
            )
        baseline = cls(folder, manifest, reference, calibration["thresholds"], rules, lens)
        # Signals can be added between releases, and then need thresholds.
        is_current = baseline.thresholds.keys() == reference.whole.keys()
        return baseline if is_current else baseline._calibrated()


def write_reference(
    folder: Path, observations: Observations, whitening: Whitening, thresholds: Thresholds
) -> None:
    archive.write(folder / REFERENCE, "reference", observations.to_tree())
    calibration = {"whitening": asdict(whitening), "thresholds": thresholds}
    archive.write(folder / CALIBRATION, "calibration", calibration)


def write_rules(folder: Path, rules: ModelRules) -> None:
    archive.write(folder / RULES, "rules", rules.to_tree())


def write_lens(folder: Path, lens: FittedLens) -> None:
    archive.write(folder / LENS, "lens", lens.to_tree())


def seal(
    folder: Path,
    encoder: EncoderSpec,
    weights_origin: str | None,
    classes: list[str],
    suspicion_interval: int,
    longest_run: int,
    settings: dict[str, Any],
) -> None:
    """Write the manifest. It comes last, so a folder that has one is whole."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    manifest = Manifest(
        format=archive.FORMAT,
        encoder=encoder,
        weights_origin=weights_origin,
        classes=classes,
        suspicion_interval=suspicion_interval,
        longest_run=longest_run,
        settings=settings,
        checksums={path.relative_to(folder).as_posix(): _checksum(path) for path in files},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a baseline: it has no {MANIFEST}; see `driftwhy fit`")
    text = path.read_bytes()
    try:
        archive.check_format(path, Format.model_validate_json(text).format)
        return Manifest.model_validate_json(text)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join(map(str, error["loc"]))
        raise InputError(f"{path} is damaged: {place} {error['msg']}") from None


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
