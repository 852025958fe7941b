"""Faces altered to simulate video, day and night, and cameras that differ. Hats are the drift."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks.data import CACHE, MODEL
from connectors.folder import read_folder
from connectors.record import Record
from connectors.table import read_table
from monitor.encoding.encoder import Encoder
from monitor.observation import Batch, Observations, objects
from monitor.settings.inputs import ModelSettings
from monitor.sources import Encoded

CAUSE = "Wearing_Hat"
# Half the model's usual size, since video takes many frames.
SIZE = 112
FRAMES, DAY, BURST = 30, 600, 150
CAMERAS: list[Callable[[Image.Image], Image.Image]] = [
    lambda image: image,
    lambda image: ImageEnhance.Color(image).enhance(0.3),
    lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
    lambda image: image.resize(image.size, box=(20, 10, 140, 130)),
    lambda image: ImageEnhance.Contrast(image.rotate(8)).enhance(0.6),
]


@dataclass(frozen=True)
class Scene:
    """Images in units that stay together. `arrange` puts some of the units in order."""

    images: Observations
    units: np.ndarray  # a row of images for each
    drifted: np.ndarray  # whether each unit is
    arrange: Callable[[Observations, np.random.Generator], np.ndarray]

    def stream(self, units: np.ndarray, random: np.random.Generator, start: int) -> Observations:
        order = self.arrange(self.images[self.units[units, 0]], random)
        images = self.images[self.units[units[order]].ravel()]
        return replace(images, times=start + np.arange(len(images), dtype=float))


def video(folder: Path) -> Scene:
    def frames(image: Image.Image, random: np.random.Generator) -> Iterator[Image.Image]:
        for _ in range(FRAMES):
            left, top = random.uniform(0, 6, 2)
            moved = image.resize(image.size, box=(left, top, left + 154, top + 154))
            yield _noisy(ImageEnhance.Brightness(moved).enhance(random.uniform(0.97, 1.03)), random)

    def alter(image: Image.Image, random: np.random.Generator) -> list[tuple[Image.Image, dict]]:
        return [(frame, {}) for frame in frames(image, random)]

    return _scene(folder, "video", 1000, 60, alter, lambda images, _: np.arange(len(images)))


def day_and_night(folder: Path) -> Scene:
    def alter(image: Image.Image, random: np.random.Generator) -> list[tuple[Image.Image, dict]]:
        hour = random.random()
        light = np.clip(0.65 + 0.6 * np.cos(2 * np.pi * hour), 0.3, 1)
        return [(_noisy(ImageEnhance.Brightness(image).enhance(light), random), {"time": hour})]

    def arrange(images: Observations, random: np.random.Generator) -> np.ndarray:
        days = random.integers(max(round(len(images) / DAY), 1), size=len(images))
        return np.argsort(days + images.times)

    return _scene(folder, "day and night", 7000, 200, alter, arrange)


def cameras(folder: Path) -> Scene:
    def alter(image: Image.Image, random: np.random.Generator) -> list[tuple[Image.Image, dict]]:
        number = random.integers(len(CAMERAS))
        return [(CAMERAS[number](image), {"key": f"camera{number}"})]

    def arrange(images: Observations, random: np.random.Generator) -> np.ndarray:
        numbers = np.unique(images.keys.astype(str), return_inverse=True)[1]
        rounds = max(round(len(images) / BURST / len(CAMERAS)), 1)
        turns = random.permuted(np.tile(np.arange(len(CAMERAS)), (rounds, 1)), axis=1)
        round_of = random.integers(rounds, size=len(images))
        return np.argsort(round_of * len(CAMERAS) + turns[round_of, numbers], kind="stable")

    return _scene(folder, "cameras", 7000, 200, alter, arrange)


def unnamed_cameras(folder: Path) -> Scene:
    scene = cameras(folder)
    keys = dict(zip(scene.images.ids, scene.images.keys, strict=True))
    return replace(
        scene,
        images=replace(scene.images, keys=objects([None] * len(scene.images))),
        arrange=lambda images, random: scene.arrange(
            replace(images, keys=objects(map(keys.get, images.ids))), random
        ),
    )


def _noisy(image: Image.Image, random: np.random.Generator) -> Image.Image:
    noise = 3 * random.standard_normal((image.height, image.width, 3), dtype=np.float32)
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def _scene(
    folder: Path, name: str, clean: int, drifted: int, alter: Callable, arrange: Callable
) -> Scene:
    path = CACHE / f"{folder.name} {name}.safetensors"
    if not path.exists():
        records = read_folder(folder / "images", read_table(folder / "attributes.csv", "Male"))
        shuffled = [records[i] for i in np.random.default_rng(0).permutation(len(records))]
        sides = ([r for r in shuffled if bool(r.concepts[CAUSE]) == side] for side in (False, True))
        chosen = next(sides)[:clean] + next(sides)[:drifted]
        encoder = Encoder.from_settings(MODEL, ModelSettings(size=[SIZE]))
        batches = [batch for _, batch in encoder.batches(_altered(chosen, alter))]
        CACHE.mkdir(parents=True, exist_ok=True)
        Encoded(Batch.concatenate(batches), encoder.spec).save(path)
    images = _load(path)
    units = np.arange(len(images)).reshape(clean + drifted, -1)
    return Scene(images, units, np.arange(len(units)) >= clean, arrange)


def _altered(records: list[Record], alter: Callable) -> Iterator[Record]:
    random = np.random.default_rng(0)
    for record in records:
        original = Image.open(io.BytesIO(record.read())).convert("RGB")
        for number, (image, fields) in enumerate(alter(original, random)):
            image.save(file := io.BytesIO(), "JPEG", quality=85)
            yield replace(record, image=file.getvalue(), id=f"{record.id}/{number}", **fields)


@cache
def _load(path: Path) -> Observations:
    return Encoded.load(path).batch.observations
