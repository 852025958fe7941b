"""The rate of a replay of observations with 100 and with 1,000 concepts, half of it an incident.

python -m benchmarks.many_concepts
"""

import time
from dataclasses import replace

import numpy as np

from benchmarks.report import print_table
from monitor.data.observation import Observations, objects
from tests import synthetic
from tests.replay import Replay, in_memory

REFERENCE = 2000
STREAM = 2000
DRIFTED_SHARE = 0.2


def images(n_images: int, n_concepts: int, seed: int, share: float = 0) -> Observations:
    """Each concept holds on a tenth of the images, but the first holds only on drifted ones."""
    random = np.random.default_rng(seed)
    flags = random.random((n_images, n_concepts)) < 0.1
    flags[:, 0] = random.random(n_images) < share
    names = [f"concept {number}" for number in range(n_concepts)]
    concepts = objects(dict(zip(names, row, strict=True)) for row in flags.astype(int).tolist())
    return replace(synthetic.images(n_images, seed), concepts=concepts)


def images_per_second(n_concepts: int) -> float:
    replay = Replay(in_memory(images(REFERENCE, n_concepts, seed=0), ["0", "1"]))
    normal = images(STREAM // 2, n_concepts, seed=1)
    drifted = images(STREAM // 2, n_concepts, seed=2, share=DRIFTED_SHARE)
    began = time.process_time()
    status = replay.update(synthetic.stream(normal, drifted))
    seconds = time.process_time() - began
    assert status.incidents[0].rules[0].premise == "concept 0"
    return STREAM / seconds


def main() -> None:
    few = images_per_second(100)
    many = images_per_second(1000)
    header = ["images/s with 100 concepts", "with 1,000", "slowdown"]
    print_table(header, [[f"{few:.0f}", f"{many:.0f}", f"{few / many:.1f}"]])


if __name__ == "__main__":
    main()
