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
# In images: a calm minute, five drifting ones, and then four more calm ones.
DRIFT_FROM, DRIFT_UNTIL, CYCLE = 1200, 7200, 12_000


def traffic() -> Iterator[Record]:
    chance, began = random.Random(), int(time.time())
    for number in itertools.count():
        is_drifting = DRIFT_FROM <= number % CYCLE < DRIFT_UNTIL
        if not number or number % CYCLE in (DRIFT_FROM, DRIFT_UNTIL):
            log.info("sending %s", "rainy nights too" if is_drifting else "normal scenes")
        scene, file = random_scene(chance, is_drifting and chance.random() < SHARE), io.BytesIO()
        draw(scene, chance).save(file, "PNG")
        concepts = {n: value for n, value in asdict(scene).items() if n not in ("key", "label")}
        name = f"scene-{began}-{number}.png"
        yield Record(Position("", 0, number), name, file.getvalue(), scene.key, concepts=concepts)
        time.sleep(1 / PER_SECOND)
