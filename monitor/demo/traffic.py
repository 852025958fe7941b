"""An endless stream of drawn scenes, for a `run` to watch."""

import io
import itertools
import logging
import random
import time
from collections.abc import Iterator
from dataclasses import asdict

from connectors.record import Position, Record
from monitor.demo.scenes import SHARE, draw, random_scene

log = logging.getLogger(__name__)

PER_SECOND = 20
# In images: 15 calm seconds, five drifting minutes, and calm again until the tenth.
DRIFT_FROM, DRIFT_UNTIL, CYCLE = 300, 6300, 12_000


def traffic() -> Iterator[Record]:
    chance, began = random.Random(), int(time.time())
    for number in itertools.count():
        is_drifting = DRIFT_FROM <= number % CYCLE < DRIFT_UNTIL
        if not number or number % CYCLE in (DRIFT_FROM, DRIFT_UNTIL):
            log.info("sending %s", "rainy nights too" if is_drifting else "normal scenes")
        yield scene_record(f"scene-{began}-{number}.png", is_drifting, chance)
        time.sleep(1 / PER_SECOND)


def scene_record(name: str, is_drifting: bool, chance: random.Random) -> Record:
    scene, file = random_scene(chance, is_drifting and chance.random() < SHARE), io.BytesIO()
    draw(scene, chance).save(file, "PNG")
    concepts = {n: value for n, value in asdict(scene).items() if n not in ("key", "label")}
    return Record(Position("", 0, 0), name, file.getvalue(), scene.key, concepts=concepts)
