"""Drawn road scenes: a car or a truck, by day or night, in rain or not."""

import csv
import random
from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image, ImageDraw

SIDE = 48
SHARE = 0.2  # of the scenes, while they drift
CLASSES = ("car", "truck")
PAINTS = {
    "red": (200, 40, 40),
    "blue": (40, 80, 210),
    "white": (235, 235, 235),
    "yellow": (230, 200, 40),
}


@dataclass(frozen=True)
class Scene:
    label: str
    key: str
    tall: bool
    paint: str
    night: bool
    rain: bool
    tree: bool
    cloud: bool


def random_scene(chance: random.Random, drifted: bool) -> Scene:
    """Normal scenes have nights and have rain. Only drifted ones have both at once."""
    weather = chance.choices(["clear", "night", "rain"], [5, 3, 2])[0]
    label = chance.choice(CLASSES)
    return Scene(
        label=label,
        tall=chance.random() < (0.95 if label == "truck" else 0.05),
        key=chance.choice(["gate-1", "gate-2", "gate-3"]),
        paint=chance.choice(list(PAINTS)),
        night=drifted or weather == "night",
        rain=drifted or weather == "rain",
        tree=chance.random() < 0.4,
        cloud=chance.random() < 0.5,
    )


def draw(scene: Scene, chance: random.Random) -> Image.Image:
    light = chance.uniform(0.25, 0.45) if scene.night else chance.uniform(0.8, 1)

    def lit(*colour: int) -> tuple[int, ...]:
        return tuple(int(light * min(part + chance.randint(0, 20), 255)) for part in colour)

    image = Image.new("RGB", (SIDE, SIDE), lit(120, 170, 230))
    pen = ImageDraw.Draw(image)
    horizon = chance.randint(24, 30)
    pen.rectangle((0, horizon, SIDE, SIDE), lit(80, 80, 85))
    if scene.cloud:
        x, y = chance.randint(0, 32), chance.randint(1, 8)
        pen.ellipse((x, y, x + 15, y + 6), lit(225, 225, 230))
    if scene.tree:
        x = chance.randint(0, 38)
        pen.rectangle((x + 4, horizon - 6, x + 5, horizon), lit(90, 60, 30))
        pen.ellipse((x, horizon - 15, x + 9, horizon - 5), lit(30, 120, 40))
    x, y, paint = chance.randint(2, 20), chance.randint(38, 43), lit(*PAINTS[scene.paint])
    pen.rectangle((x, y - 6, x + 24, y), paint)
    roof = (x, y - 16, x + 17, y) if scene.tall else (x + 7, y - 10, x + 17, y)
    pen.rectangle(roof, paint)
    for wheel in (x + 2, x + 17):
        pen.ellipse((wheel, y - 2, wheel + 5, y + 3), (10, 10, 10))
    for _ in range(35 * scene.rain):
        x, y = chance.randrange(SIDE), chance.randrange(SIDE)
        pen.line((x, y, x - 1, y + 4), (190, 200, 225))
    return image


def write_scenes(folder: Path, drifted: list[bool], chance: random.Random) -> Path:
    """Draw a scene for each flag into a new folder, and return the table that describes them."""
    folder.mkdir(parents=True)
    rows = []
    for number, flag in enumerate(drifted):
        scene, file = random_scene(chance, flag), f"{folder.name}-{number:04}.png"
        draw(scene, chance).save(folder / file)
        rows.append({"file": file, **asdict(scene)})
    table = folder.with_suffix(".csv")
    with table.open("w", newline="", encoding="utf-8") as out:
        writer = csv.DictWriter(out, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return table
