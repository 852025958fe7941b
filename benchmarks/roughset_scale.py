"""Time and memory of the rough-set extractor on 100,000 rows by 15 attributes, beside CART.

python -m benchmarks.roughset_scale
"""

import multiprocessing
import resource
import time

import numpy as np

from benchmarks.report import print_table
from rules import RoughSetExtractor, TreeExtractor

ROWS, ATTRIBUTES = 100_000, 15
# States per attribute, classes, and the share of labels that are random.
CASES = [(2, 2, 0.1), (4, 5, 0.1), (4, 50, 0.1), (2, 2, 1.0), (4, 2, 1.0), (4, 5, 1.0)]


def measure(states: int, classes: int, noise: float) -> list[object]:
    random = np.random.default_rng(0)
    values = random.integers(states, size=(ROWS, ATTRIBUTES))
    planted = random.integers(classes, size=(states,) * 4)[tuple(values[:, :4].T)]
    labels = np.where(random.random(ROWS) < noise, random.integers(classes, size=ROWS), planted)
    table = (values[:, :, None] == np.arange(states)).reshape(ROWS, -1)
    rough = RoughSetExtractor(attributes=np.repeat(np.arange(ATTRIBUTES), states))
    seconds = []
    for extractor in (rough, TreeExtractor()):
        began = time.perf_counter()
        extractor.fit(table, labels)
        seconds.append(time.perf_counter() - began)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    found = [len(rough.granules_.signatures), len(rough.rulebook_.rules)]
    cost = [f"{seconds[0]:.1f}", f"{seconds[0] / seconds[1]:.0f}", megabytes]
    return [states, classes, f"{noise:.0%}", *found, *cost]


def main() -> None:
    header = ["states", "classes", "random labels", "granules", "rules"]
    # A process for each case, so that each has its own peak.
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        rows = (pool.apply(measure, case) for case in CASES)
        print_table([*header, "seconds", "times CART", "peak MB"], rows)


if __name__ == "__main__":
    main()
